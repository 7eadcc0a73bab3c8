//! Buffers in large pages. A pass streams through far more memory than small pages let a processor
//! keep track of, and a fresh buffer faults once for each page.

use bytemuck::Zeroable;

/// A buffer of this `length`.
pub fn zeros<T: Zeroable + Clone>(length: usize) -> Vec<T> {
    let mut buffer = Vec::with_capacity(length);
    #[cfg(target_os = "linux")]
    ask_for_large_pages(buffer.spare_capacity_mut());
    buffer.resize(length, T::zeroed());
    buffer
}

#[cfg(target_os = "linux")]
fn ask_for_large_pages<T>(memory: &mut [T]) {
    const LARGE_PAGE_BYTES: usize = 2 << 20;
    let start = memory.as_mut_ptr().cast::<libc::c_void>();
    let skipped = start.addr().next_multiple_of(LARGE_PAGE_BYTES) - start.addr();
    let bytes = size_of_val(memory).saturating_sub(skipped) / LARGE_PAGE_BYTES * LARGE_PAGE_BYTES;
    if bytes > 0 {
        // SAFETY: the range lies within `memory`, and this advice changes none of its contents.
        unsafe { libc::madvise(start.byte_add(skipped), bytes, libc::MADV_HUGEPAGE) };
    }
}
