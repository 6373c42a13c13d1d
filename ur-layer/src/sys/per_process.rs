//! State that the child of a fork starts without, since a thread that it did not inherit may hold the parent's locks.

use once_cell::race::OnceBox;
use std::cell::UnsafeCell;

/// A `T` that is made at its first use in each process, and never dropped.
pub struct PerProcess<T>(UnsafeCell<OnceBox<T>>);

// SAFETY: the cell is changed only while no other thread uses it.
unsafe impl<T: Send + Sync> Sync for PerProcess<T> {}

impl<T: Default> PerProcess<T> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(OnceBox::new()))
    }

    pub fn get(&'static self) -> &'static T {
        // SAFETY: the reference to the cell ends here, and the box is never freed.
        unsafe { &*self.0.get() }.get_or_init(Box::default)
    }

    /// It allocates nothing.
    pub fn existing(&'static self) -> Option<&'static T> {
        // SAFETY: as above.
        unsafe { &*self.0.get() }.get()
    }

    /// # Safety
    /// No other thread is using it.
    pub unsafe fn start_afresh(&self) {
        // SAFETY: as for the caller. The parent's value is leaked, so references to it stay good.
        unsafe { self.0.get().write(OnceBox::new()) };
    }
}
