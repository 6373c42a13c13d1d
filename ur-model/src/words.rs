//! Numbers in sentences.

/// Such as `1 launch` or `2 launches`.
pub fn count(number: u64, thing: &str) -> String {
    let ending = if thing.ends_with(['s', 'h']) { "es" } else { "s" };
    format!("{number} {thing}{}", if number == 1 { "" } else { ending })
}
