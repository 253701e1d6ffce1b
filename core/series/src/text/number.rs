//! Numbers as C's printf writes them, without its cost.

use std::io::Write;

const MILLION: u64 = 1_000_000;

/// The eight decimal digits of a number below 10^8, one in each byte, with the first in the lowest.
/// It is split into halves, quarters and eighths, with all parts divided at once.
#[inline]
fn digits(value: u64) -> u64 {
    let halves = (value / 10_000) | ((value % 10_000) << 32);
    let hundreds = ((halves * 10_486) >> 20) & 0x0000_007f_0000_007f;
    let quarters = hundreds | ((halves - 100 * hundreds) << 16);
    let tens = ((quarters * 103) >> 10) & 0x000f_000f_000f_000f;
    tens | ((quarters - 10 * tens) << 8)
}

/// Copying eight bytes and dropping some is much faster than a copy of varying length.
#[inline]
fn append(out: &mut Vec<u8>, digits: u64, skipped: u32) {
    out.extend_from_slice(&((digits >> (8 * skipped)) | 0x3030_3030_3030_3030).to_le_bytes());
    out.truncate(out.len() - skipped as usize);
}

#[inline]
pub(super) fn integer(out: &mut Vec<u8>, value: u64) {
    let (high, low) = (value / 100_000_000, digits(value % 100_000_000));
    if high == 0 {
        append(out, low, (low.trailing_zeros() / 8).min(7));
    } else {
        integer(out, high);
        append(out, low, 0);
    }
}

/// `%f`: the exact binary value, rounded to six decimals with ties to even.
#[inline]
pub(super) fn real(out: &mut Vec<u8>, value: f64) {
    if value.abs() >= 1e13 || value.is_nan() {
        // Writing to memory cannot fail.
        let _ = write!(out, "{value:.6}");
        return;
    }
    if value.is_sign_negative() {
        out.push(b'-');
    }
    // The value is `mantissa / 2^shift`. All with a shift over 100 round to 0, subnormals too.
    let bits = value.abs().to_bits();
    let (mantissa, shift) = (bits & ((1 << 52) - 1) | 1 << 52, (1075 - (bits >> 52)).min(100));
    let scaled = u128::from(mantissa) * u128::from(MILLION);
    let odd = (scaled >> shift) & 1;
    let millionths = ((scaled + (1 << (shift - 1)) - 1 + odd) >> shift) as u64;
    integer(out, millionths / MILLION);
    out.push(b'.');
    append(out, digits(millionths % MILLION), 2);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::text::seeded(5000))]
        #[test]
        fn integers_of_every_length_are_right(bits: u64, shift in 0..=64u32) {
            let (mut out, value) = (Vec::new(), bits.checked_shr(shift).unwrap_or(0));
            super::integer(&mut out, value);
            prop_assert_eq!(String::from_utf8(out).unwrap(), value.to_string());
        }

        #[test]
        fn reals_are_rounded_exactly(value in prop_oneof![
            any::<f64>(),
            -2e13..2e13,
            -1e-5..1e-5,
            // Ties: odd multiples of 1/128 end in a 5 at the seventh decimal.
            (0..1u32 << 24).prop_map(|it| f64::from(it) / 128.0),
        ]) {
            let mut out = Vec::new();
            super::real(&mut out, value);
            prop_assert_eq!(String::from_utf8(out).unwrap(), format!("{value:.6}"));
        }
    }
}
