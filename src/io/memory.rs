//! Giving freed memory back to the system.
//!
//! glibc keeps what a storm or a reload has freed: after 66,000 notifications, some 25 MB for
//! good. Only its own C functions change that, which is the need for `unsafe` here. Other
//! allocators give memory back by themselves.
#![allow(unsafe_code)]

/// Makes large blocks go straight back to the system. Unless their size is set, glibc raises it
/// whenever such a block is freed, and then keeps twice as much.
pub fn keep_no_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10)
    };
}

/// Gives back the whole pages that are free.
pub fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe {
        libc::malloc_trim(0)
    };
}
