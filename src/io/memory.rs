//! Giving freed memory back to the system.
//!
//! glibc keeps what a storm or a reload has freed: after 66,000 notifications, some 25 MB for
//! good. Only its own C functions change that, which is the need for `unsafe` here.

/// Runs for as long as the gateway does.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code)]
pub async fn keep_trimmed() {
    use std::time::Duration;

    // Blocks over this size go straight back to the system. Unless the size is set, glibc raises it
    // whenever such a block is freed, and then keeps twice as much.
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10) };
    for seconds in [1].into_iter().chain(std::iter::repeat(5)) {
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        // SAFETY: as above.
        unsafe { libc::malloc_trim(0) };
    }
}

/// Other allocators give memory back by themselves.
#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub async fn keep_trimmed() {}
