//! Numbers in sentences.

/// Such as `1 launch` or `2 launches`.
pub fn count(number: u64, thing: &str) -> String {
    match thing {
        _ if number == 1 => format!("1 {thing}"),
        "copy" => format!("{number} copies"),
        _ => format!("{number} {thing}{}", if thing.ends_with(['s', 'h']) { "es" } else { "s" }),
    }
}
