//! Every link in the manual leads somewhere, as does every page that the code names.

use regex::Regex;
use std::{fs, path::Path, path::PathBuf};
use xtask::root;

fn files_in(folder: &Path, extension: &str, found: &mut Vec<PathBuf>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_name().unwrap().to_string_lossy();
        if path.is_dir() && name != "target" && !name.starts_with('.') {
            files_in(&path, extension, found);
        } else if name.ends_with(extension) {
            found.push(path);
        }
    }
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let headings = text.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    let is_dropped = |letter: char| !letter.is_alphanumeric() && !" -_".contains(letter);
    headings.map(|heading| heading.to_lowercase().replace(is_dropped, "").replace(' ', "-")).collect()
}

fn pages() -> Vec<PathBuf> {
    let mut pages = vec![root().join("README.md"), root().join("CHANGELOG.md")];
    files_in(&root().join("docs"), ".md", &mut pages);
    pages
}

#[test]
fn every_link_resolves() {
    let (link, mut broken) = (Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap(), Vec::new());
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_anchor = |anchor: regex::Match| anchors(&target).iter().any(|name| name == anchor.as_str());
            if !target.exists() || !found.get(2).is_none_or(has_anchor) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for page in &pages()[1..] {
        let name = page.strip_prefix(root()).unwrap().display();
        assert!(readme.contains(&format!("]({name})")), "{name}");
    }
}

#[test]
fn every_page_that_the_code_names_exists() {
    let (page, mut sources) = (Regex::new(r"\bdocs/[a-z]+\.md").unwrap(), Vec::new());
    files_in(root(), ".rs", &mut sources);
    for source in sources {
        for name in page.find_iter(&fs::read_to_string(&source).unwrap()) {
            assert!(root().join(name.as_str()).exists(), "{} names {}", source.display(), name.as_str());
        }
    }
}
