// A click on a column's name sorts its table, and a second click turns it round.
for (const head of document.querySelectorAll("th")) {
  head.onclick = () => {
    const body = head.closest("table").tBodies[0];
    const sign = head.ariaSort === "descending" ? 1 : -1;
    for (const other of head.parentNode.cells) other.ariaSort = null;
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const order = (...rows) => {
      const [a, b] = rows.map((row) => row.cells[head.cellIndex]);
      return sign * ((a.dataset.n ?? 0) - (b.dataset.n ?? 0) || a.textContent.localeCompare(b.textContent, "en", { numeric: true }));
    };
    body.append(...[...body.rows].sort(order));
  };
}
