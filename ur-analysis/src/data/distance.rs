//! The type of a memory's elements, and how far one result is from another.

/// Such as `f32`. Integers have no sign in a kernel's code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Element {
    pub is_float: bool,
    pub size: usize,
}

/// Between the bytes that were expected and those that came, over any number of blocks.
#[derive(Debug, Clone, Default)]
pub struct Distance {
    /// The largest of any element. It is infinite for integers, for bytes of no known type, and beside a NaN.
    pub error: f64,
    /// The position of that element, its expected value and the other one.
    pub worst: Option<(u64, String, String)>,
    /// How many elements differ.
    pub count: u64,
}

impl std::fmt::Display for Element {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{}{}", if self.is_float { 'f' } else { 'i' }, 8 * self.size)
    }
}

impl Element {
    const BYTE: Self = Self { is_float: false, size: 1 };

    pub(super) fn parse(name: &str) -> Option<Self> {
        let size = name.get(1..)?.parse::<usize>().ok().filter(|bits| [8, 16, 32, 64].contains(bits))? / 8;
        Some(Self { is_float: name.starts_with('f') && size > 1, size })
    }

    /// The largest error that still counts as close, unless the user sets another. It allows for a long sum in another order.
    pub fn tolerance(self) -> f64 {
        match self.size {
            2 => 1e-2,
            4 => 1e-4,
            _ => 1e-10,
        }
    }

    fn value(self, bytes: &[u8]) -> f64 {
        let bits = ur_trace::args::number(bytes);
        match self.size {
            2 => {
                let (sign, exponent, fraction) =
                    (if bits >> 15 == 0 { 1.0 } else { -1.0 }, bits >> 10 & 31, bits & 1023);
                sign * match exponent {
                    31 if fraction == 0 => f64::INFINITY,
                    31 => f64::NAN,
                    0 => fraction as f64 * 2_f64.powi(-24),
                    _ => (1024 + fraction) as f64 * 2_f64.powi(exponent as i32 - 25),
                }
            }
            4 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    fn show(self, bytes: &[u8]) -> String {
        let unused = 64 - 8 * bytes.len() as u32;
        match (self.is_float, self.size) {
            (true, 8) => format!("{:?}", self.value(bytes)),
            (true, _) => format!("{:?}", self.value(bytes) as f32),
            (false, 1) => bytes[0].to_string(),
            (false, _) => (((ur_trace::args::number(bytes) << unused) as i64) >> unused).to_string(),
        }
    }

    /// The median size of the numbers in a block that are not zero. A sum that nearly cancels errs by a share of this.
    fn scale(self, block: &[u8]) -> f64 {
        let mut sizes: Vec<_> = block
            .chunks_exact(self.size)
            .map(|bytes| self.value(bytes).abs())
            .filter(|size| size.is_normal())
            .collect();
        let middle = sizes.len().saturating_sub(1) / 2;
        if sizes.is_empty() { 0.0 } else { *sizes.select_nth_unstable_by(middle, f64::total_cmp).1 }
    }
}

impl Distance {
    /// Adds a block that starts `start` bytes into its memory.
    pub fn add(&mut self, element: Option<Element>, start: u64, expected: &[u8], got: &[u8]) {
        let element = element.unwrap_or(Element::BYTE);
        let scale = if element.is_float { element.scale(expected) } else { 0.0 };
        let pairs = expected.chunks(element.size).zip(got.chunks(element.size));
        for (at, (expected, got)) in (start / element.size as u64..).zip(pairs).filter(|(_, (a, b))| a != b) {
            let (a, b) = (element.value(expected), element.value(got));
            let error = match (a - b).abs() / a.abs().max(scale) {
                _ if !element.is_float || expected.len() < element.size => f64::INFINITY,
                _ if a == b || (a.is_nan() && b.is_nan()) => 0.0,
                error if error.is_nan() => f64::INFINITY,
                error => error,
            };
            self.count += 1;
            if error > self.error || self.worst.is_none() {
                (self.error, self.worst) = (error, Some((at, element.show(expected), element.show(got))));
            }
        }
    }

    /// Such as `element 7 (f32) is 1.5, and was 1.0`.
    pub fn describe(&self, element: Option<Element>) -> String {
        let Some((at, expected, got)) = &self.worst else { return String::new() };
        match element {
            Some(element) => format!("element {at} ({element}) is {got}, and was {expected}"),
            None => format!("byte {at} is {got}, and was {expected}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn between(element: &str, expected: &[f32], got: &[f32]) -> Distance {
        let [expected, got] =
            [expected, got].map(|values| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>());
        let mut distance = Distance::default();
        distance.add(Element::parse(element), 16, &expected, &got);
        distance
    }

    #[test]
    fn an_error_is_a_share_of_the_element_or_of_its_neighbours() {
        assert_eq!(between("f32", &[4.0, 2.0, 2.0], &[5.0, 2.0, 2.0]).error, 0.25);
        assert_eq!(between("f32", &[0.0, 2.0, 2.0], &[0.5, 2.0, 2.0]).error, 0.25);
        let beside_an_outlier = between("f32", &[1e30, 1.0, 1.0], &[1e30, 1.0, 2.0]);
        assert_eq!(beside_an_outlier.error, 1.0);
        assert_eq!(beside_an_outlier.describe(Element::parse("f32")), "element 6 (f32) is 2.0, and was 1.0");
    }

    #[test]
    fn integers_and_nans_are_never_close() {
        assert_eq!(between("i32", &[1.0], &[1.0_f32.next_up()]).error, f64::INFINITY);
        assert_eq!(between("f32", &[1.0, 1.0], &[f32::NAN, 1.0]).error, f64::INFINITY);
        assert_eq!(between("f32", &[f32::INFINITY], &[1.0]).error, f64::INFINITY);
        assert_eq!(between("f32", &[f32::NAN, 0.0], &[-f32::NAN, -0.0]).error, 0.0);
    }

    #[test]
    fn halves_have_their_values() {
        let half = |bits: u16| Element::parse("f16").unwrap().value(&bits.to_le_bytes());
        assert_eq!([0x3c00, 0xc500, 0x7bff, 1].map(half), [1.0, -5.0, 65504.0, 2_f64.powi(-24)]);
    }
}
