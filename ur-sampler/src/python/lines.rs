//! CPython's tables from instructions to lines, of which there have been three kinds.

/// Pairs of bytes: how far to go in the code, and then in the lines.
fn before_3_10(table: &[u8], first_line: i32, at: i64) -> Option<i64> {
    let (mut start, mut line) = (0, i64::from(first_line));
    for &[bytes, lines] in table.as_chunks().0 {
        start += i64::from(bytes);
        if start > at {
            break;
        }
        line += i64::from(lines as i8);
    }
    Some(line)
}

/// Pairs of bytes: the length of a stretch of code, and how far its line is from the one before.
fn of_3_10(table: &[u8], first_line: i32, at: i64) -> Option<i64> {
    let (mut end, mut line) = (0, i64::from(first_line));
    table.as_chunks().0.iter().find_map(|&[bytes, lines]| {
        let has_line = lines as i8 != i8::MIN;
        (end, line) = (end + i64::from(bytes), line + if has_line { i64::from(lines as i8) } else { 0 });
        (end > at).then_some(has_line.then_some(line))
    })?
}

/// Entries whose first byte alone has its top bit set. That byte gives a form, and how many instructions it is for.
fn since_3_11(table: &[u8], first_line: i32, at: i64) -> Option<i64> {
    let (mut end, mut line) = (0, i64::from(first_line));
    table.chunk_by(|_, next| next & 0x80 == 0).find_map(|entry| {
        let (form, rest) = (entry[0] >> 3 & 15, &entry[1..]);
        line += match form {
            10..=12 => i64::from(form) - 10,
            13 | 14 => {
                // Six bits a byte, lowest first. The lowest of all is the sign.
                let digits = rest.split_inclusive(|byte| byte & 64 == 0).next().unwrap_or_default();
                let number = digits.iter().take(6).rfold(0, |number, byte| number << 6 | i64::from(byte & 63));
                if number & 1 == 1 { -(number >> 1) } else { number >> 1 }
            }
            _ => 0,
        };
        end += 2 * (i64::from(entry[0] & 7) + 1);
        (end > at).then_some((form != 15).then_some(line))
    })?
}

/// The line of the instruction that is `at` bytes into its code. `version` is the minor one.
pub fn at(version: usize, table: &[u8], first_line: i32, at: i32) -> Option<u32> {
    let find = match version {
        ..10 => before_3_10,
        10 => of_3_10,
        _ => since_3_11,
    };
    find(table, first_line, at.into())?.try_into().ok().filter(|&line| line > 0)
}
