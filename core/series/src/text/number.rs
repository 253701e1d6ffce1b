//! Numbers as C's printf writes them, without its cost.

use std::io::Write;

const MILLION: u64 = 1_000_000;

#[inline]
pub(super) fn integer(out: &mut Vec<u8>, value: u64) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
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
    let fraction = (millionths % MILLION) as u32;
    let digit = |place: u32| b'0' + (fraction / place % 10) as u8;
    out.push(b'.');
    out.extend_from_slice(&[100_000, 10_000, 1000, 100, 10, 1].map(digit));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(5000))]
        #[test]
        fn reals_are_rounded_exactly(value in prop_oneof![
            any::<f64>(),
            -2e13..2e13,
            -1e-5..1e-5,
            // Ties: odd multiples of 1/128 end in a 5 at the seventh decimal.
            (0..1u32 << 24).prop_map(|step| f64::from(step) / 128.0),
        ]) {
            let mut out = Vec::new();
            super::real(&mut out, value);
            prop_assert_eq!(String::from_utf8(out).unwrap(), format!("{value:.6}"));
        }
    }
}
