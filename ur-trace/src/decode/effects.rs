//! The values of the parameters that a function's effects name, and of the members that have a meaning.

use super::{Args, Leaf, Visitor};
use ur_abi::{Meaning, Member, Ref};

impl Leaf<'_> {
    /// The number, address or handle that it is. Null is 0.
    pub fn word(&self) -> Option<u64> {
        match *self {
            Leaf::Null => Some(0),
            Leaf::Bool(value) => Some(value.into()),
            Leaf::Unsigned(word) | Leaf::Address(word) | Leaf::Handle(_, word) => Some(word),
            Leaf::Enum(_, value) | Leaf::Flags(_, value) => Some(value.into()),
            _ => None,
        }
    }

    /// The name of the constant that it is.
    fn constant(&self) -> Option<&str> {
        let Leaf::Enum(item, value) = self else { return None };
        Some(&item.constant(*value)?.name)
    }
}

struct Meant<F> {
    param: Option<usize>,
    meaning: Option<Meaning>,
    see: F,
}

impl<F: FnMut(usize, Option<Meaning>, Leaf)> Visitor for Meant<F> {
    fn param(&mut self, param: &Member) {
        (self.param, self.meaning) = (Some(self.param.map_or(0, |at| at + 1)), param.meaning);
    }

    fn member(&mut self, field: &Member) {
        self.meaning = field.meaning;
    }

    fn leaf(&mut self, leaf: Leaf) {
        (self.see)(self.param.unwrap_or(0), self.meaning, leaf);
    }
}

impl Args<'_> {
    /// Each leaf, with the position of its parameter and the meaning of its innermost member.
    pub fn meanings(&self, see: impl FnMut(usize, Option<Meaning>, Leaf)) {
        self.visit(&mut Meant { param: None, meaning: None, see });
    }

    /// The first value that has this meaning.
    pub fn meant(&self, wanted: Meaning) -> Option<u64> {
        let mut found = None;
        self.meanings(|_, meaning, leaf| found = found.or(leaf.word().filter(|_| meaning == Some(wanted))));
        found
    }

    /// A parameter's value, or each of those that it points to. A null pointer has none.
    pub fn values(&self, param: &Ref, mut see: impl FnMut(u64)) {
        if !self.function.params[param.index].ty.is_followed() {
            return see(self.word(param.offset));
        }
        if self.word(param.offset) == 0 {
            return;
        }
        self.visit_one(param.index, &mut |leaf: Leaf| {
            leaf.word().filter(|_| !matches!(leaf, Leaf::Null)).into_iter().for_each(&mut see)
        });
    }

    /// The first of [`Self::values`].
    #[inline]
    pub fn value(&self, param: &Option<Ref>) -> Option<u64> {
        let mut first = None;
        self.values(param.as_ref()?, |word| first = first.or(Some(word)));
        first
    }

    /// The bytes that it allocates.
    pub fn allocated_bytes(&self) -> Option<u64> {
        let effects = &self.function.effects;
        match self.value(&effects.size) {
            Some(size) => Some(size.saturating_mul(self.value(&effects.rows).unwrap_or(1))),
            None => self.image_bytes(),
        }
    }

    /// The pixels of an image's first level. What a driver adds as padding is not known.
    fn image_bytes(&self) -> Option<u64> {
        let (mut sides, mut used, mut channels, mut channel) = ([1; 4], [true; 4], None, None);
        self.meanings(|_, meaning, leaf| {
            let (name, side) = (leaf.constant().unwrap_or(""), leaf.word().unwrap_or(1).max(1));
            match meaning {
                Some(Meaning::Width) => sides[0] = side,
                Some(Meaning::Height) => sides[1] = side,
                Some(Meaning::Depth) => sides[2] = side,
                Some(Meaning::Layers) => sides[3] = side,
                Some(Meaning::ImageType) => used = used_sides(name),
                Some(Meaning::Channels) => channels = name.strip_prefix("UR_IMAGE_CHANNEL_ORDER_").map(channel_count),
                Some(Meaning::ChannelType) => channel = name.strip_prefix("UR_IMAGE_CHANNEL_TYPE_").map(channel_size),
                _ => {}
            }
        });
        let (bytes, is_whole_pixel) = channel?;
        let pixel = if is_whole_pixel { bytes } else { bytes * channels? };
        Some(sides.into_iter().zip(used).filter(|side| side.1).fold(pixel, |all, (side, _)| all.saturating_mul(side)))
    }
}

/// Which of width, height, depth and layers an image of this type has. The others may hold anything.
fn used_sides(image_type: &str) -> [bool; 4] {
    match image_type.strip_prefix("UR_MEM_TYPE_IMAGE").unwrap_or("") {
        "1D" => [true, false, false, false],
        "1D_ARRAY" => [true, false, false, true],
        "3D" => [true, true, true, false],
        "2D_ARRAY" | "_CUBEMAP_EXP" => [true, true, false, true],
        _ => [true, true, false, false],
    }
}

fn channel_count(order: &str) -> u64 {
    match order {
        "INTENSITY" | "LUMINANCE" => 1,
        "SRGBA" => 4,
        letters => letters.len() as u64,
    }
}

/// In bytes, and whether that holds all of a pixel's channels.
fn channel_size(channel_type: &str) -> (u64, bool) {
    match channel_type {
        "UNORM_SHORT_565" | "UNORM_SHORT_555" => (2, true),
        "INT_101010" => (4, true),
        "SNORM_INT8" | "UNORM_INT8" | "SIGNED_INT8" | "UNSIGNED_INT8" => (1, false),
        "SIGNED_INT32" | "UNSIGNED_INT32" | "FLOAT" => (4, false),
        _ => (2, false),
    }
}
