//! The allocator's hold on freed memory.

/// Returns freed pages to the system, which glibc otherwise keeps for the life of the process.
pub fn release_unused() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer and only walks the allocator's own lists.
    unsafe {
        libc::malloc_trim(0);
    }
}
