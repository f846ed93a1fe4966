//! An allocator that counts, for each thread.
//!
//! Switch it on with `#[global_allocator] static HEAP: heap::Counting = heap::Counting;`.

#![allow(unsafe_code, reason = "an allocator cannot be written without it; this one only forwards")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local! {
    static BYTES: Cell<isize> = const { Cell::new(0) };
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

/// The bytes that this thread has asked for, less those that it has freed.
pub fn bytes() -> isize {
    BYTES.get()
}

/// How often this thread has allocated or reallocated.
pub fn allocations() -> usize {
    CALLS.get()
}

pub struct Counting;

// SAFETY: every call goes to the system's allocator with its arguments unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.set(BYTES.get() + layout.size() as isize);
        CALLS.set(CALLS.get() + 1);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        BYTES.set(BYTES.get() - layout.size() as isize);
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        BYTES.set(BYTES.get() + size as isize - layout.size() as isize);
        CALLS.set(CALLS.get() + 1);
        unsafe { System.realloc(block, layout, size) }
    }
}
