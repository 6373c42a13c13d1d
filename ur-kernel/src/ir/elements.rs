//! The names of the types that are loaded and stored.

/// Such as `f32`.
pub fn element(is_float: bool, size: u32) -> &'static str {
    let names = if is_float { ["f8", "f16", "f32", "f64"] } else { ["i8", "i16", "i32", "i64"] };
    names.get(size.trailing_zeros() as usize).unwrap_or(&"struct")
}
