//! Copies short texts without a call of `memcpy`.

/// The bytes that [`append_first`] copies at once.
pub(crate) const CHUNK_BYTES: usize = 16;

/// Appends the first `len` of the bytes.
///
/// For a short text, a call of `memcpy` costs more than the copy. So where enough bytes follow the
/// text, this copies a fixed number of them, and takes back what is too much.
///
/// # Panics
///
/// If there are fewer than `len` bytes.
#[inline(always)]
pub fn append_first(len: usize, bytes: &[u8], out: &mut Vec<u8>) {
    if len <= CHUNK_BYTES
        && let Some(chunk) = bytes.first_chunk::<CHUNK_BYTES>()
    {
        let end = out.len() + len;
        out.extend_from_slice(chunk);
        out.truncate(end);
    } else {
        out.extend_from_slice(&bytes[..len]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bytes_asked_for_are_appended() {
        let bytes = Vec::from_iter(0..40);
        for available in 0..bytes.len() {
            for len in 0..=available {
                let mut out = vec![99];

                append_first(len, &bytes[..available], &mut out);

                assert_eq!(out[1..], bytes[..len]);
            }
        }
    }
}
