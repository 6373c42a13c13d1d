//! A heap of our own, so that our allocations do not change which addresses the program gets.

use super::own_work;
use dlmalloc::Dlmalloc;
use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;

pub struct Heap {
    lock: UnsafeCell<libc::pthread_mutex_t>,
    arena: UnsafeCell<Arena>,
}

struct Arena {
    blocks: Dlmalloc,
    /// Some blocks are from an earlier heap. They cannot be told from the others, so none is freed.
    is_mixed: bool,
}

// SAFETY: the arena is used only under the lock.
unsafe impl Sync for Heap {}

#[global_allocator]
static HEAP: Heap = Heap {
    lock: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
    arena: UnsafeCell::new(Arena { blocks: Dlmalloc::new(), is_mixed: false }),
};

/// # Safety
/// [`unlock`] follows, on this thread.
pub unsafe extern "C" fn lock() {
    // SAFETY: it is a mutex.
    unsafe { libc::pthread_mutex_lock(HEAP.lock.get()) };
}

/// # Safety
/// This thread has locked it, here or in the parent.
pub unsafe extern "C" fn unlock() {
    // SAFETY: as for the caller.
    unsafe { libc::pthread_mutex_unlock(HEAP.lock.get()) };
}

/// For a child that ran no fork handlers. If a thread of the parent was changing the heap, it starts another.
///
/// # Safety
/// No other thread of this process uses the heap meanwhile.
pub unsafe fn recover() {
    // SAFETY: as for the caller.
    unsafe {
        if libc::pthread_mutex_trylock(HEAP.lock.get()) != 0 {
            HEAP.arena.get().write(Arena { blocks: Dlmalloc::new(), is_mixed: true });
        }
        HEAP.lock.get().write(libc::PTHREAD_MUTEX_INITIALIZER);
    }
}

impl Heap {
    fn with<T>(&self, change: impl FnOnce(&mut Arena) -> T) -> T {
        // SAFETY: the lock is held while the arena is used.
        own_work::allocating(|| unsafe {
            lock();
            let outcome = change(&mut *self.arena.get());
            unlock();
            outcome
        })
    }
}

// SAFETY: the requests go to dlmalloc as they came.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for the caller.
        self.with(|arena| unsafe { arena.blocks.malloc(layout.size(), layout.align()) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as for the caller.
        self.with(|arena| unsafe { arena.blocks.calloc(layout.size(), layout.align()) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.with(|arena| {
            if !arena.is_mixed {
                // SAFETY: the block is from this arena, which is not mixed.
                unsafe { arena.blocks.free(block, layout.size(), layout.align()) };
            }
        });
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block, and only one from this arena is given back to it.
        self.with(|arena| unsafe {
            if !arena.is_mixed {
                return arena.blocks.realloc(block, layout.size(), layout.align(), size);
            }
            let new = arena.blocks.malloc(size, layout.align());
            if !new.is_null() {
                new.copy_from_nonoverlapping(block, size.min(layout.size()));
            }
            new
        })
    }
}
