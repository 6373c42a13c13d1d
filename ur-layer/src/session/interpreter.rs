//! The two wrappers that serve every function of a build that has none generated.

use super::general;
use crate::capture::interpreted::{Interpreted, Recipe};
use crate::capture::{buffer, fast};
use crate::sys::frame::{SavedArguments, take_any_call};
use crate::ur::slots;
use once_cell::race::OnceBox;
use std::mem::MaybeUninit;
use ur_abi::{MAX_HEAD, Schema};

/// In the order of the schema's functions.
static RECIPES: OnceBox<Vec<Recipe>> = OnceBox::new();

/// To be called before any slot leads here.
pub fn prepare(schema: &'static Schema) {
    RECIPES.get_or_init(|| {
        let (recipes, history) = Recipe::all(schema);
        buffer::set_history(history);
        Box::new(recipes)
    });
}

#[inline(always)]
pub fn recipe(position: usize) -> &'static Recipe {
    &RECIPES.get().expect("it has been prepared")[position]
}

take_any_call!(fast, record);
take_any_call!(general, observe);

unsafe extern "C-unwind" fn record(slot: usize, frame: *mut SavedArguments) {
    let (recipe, mut room) = (recipe(slots::position(slot).into()), [MaybeUninit::uninit(); MAX_HEAD]);
    // SAFETY: the frame is that of a call through this slot.
    unsafe { fast::fast(&Interpreted { recipe, frame, is_observed: false }, recipe.head(frame, &mut room)) };
}

unsafe extern "C-unwind" fn observe(slot: usize, frame: *mut SavedArguments) {
    let (recipe, mut room) = (recipe(slots::position(slot).into()), [MaybeUninit::uninit(); MAX_HEAD]);
    // SAFETY: as above.
    unsafe {
        let call = Interpreted { recipe, frame, is_observed: true };
        SavedArguments::set_result(frame, general::call(slot, &call, recipe.head(frame, &mut room)));
    }
}
