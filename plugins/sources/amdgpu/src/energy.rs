//! The energy counter in the binary file `gpu_metrics`.

const JOULES_PER_UNIT: f64 = 1.0 / 65536.0;

/// The file begins with its size in 16 bits, and two bytes of version. Versions move their fields
/// about, so an unknown one gives no figure.
pub fn joules(table: &[u8]) -> Result<f64, String> {
    let at = match *table {
        [_, _, 1, 3 | 4 | 7 | 8, ..] => 24,
        [_, _, 1, 5, ..] => 88,
        [_, _, 1, 6, ..] => 16,
        [_, _, major, minor, ..] => {
            return Err(format!("perfrig does not know version {major}.{minor} of gpu_metrics"));
        }
        _ => return Err("gpu_metrics is empty".into()),
    };
    let bytes = table.get(at..).and_then(|rest| rest.first_chunk());
    match u64::from_ne_bytes(*bytes.ok_or("gpu_metrics is cut short")?) {
        // The driver sets all bits of a field that it does not fill.
        0 | u64::MAX => Err("gpu_metrics has no value for it".into()),
        units => Ok(units as f64 * JOULES_PER_UNIT),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After the header come this many fields of 16 bits, and then the counter.
    fn table(minor: u8, fields: usize, units: u64) -> Vec<u8> {
        [&[0, 1, 1, minor], &vec![0x11; 2 * fields][..], &units.to_ne_bytes(), &[0x22; 99]].concat()
    }

    #[test]
    fn each_version_has_its_own_place() {
        // Six sensors; then four for video, 32 for JPEG, or a bandwidth in 64 bits.
        for (minor, fields) in
            [(3, 10), (4, 6 + 4), (5, 6 + 4 + 32), (6, 6), (7, 6 + 4), (8, 6 + 4)]
        {
            assert_eq!(joules(&table(minor, fields, 5 << 15)), Ok(2.5), "1.{minor}");
        }
    }

    #[test]
    fn what_is_unknown_or_missing_is_no_figure() {
        assert!(joules(&table(9, 10, 1)).unwrap_err().contains("version 1.9"));
        assert!([0, u64::MAX].iter().all(|units| joules(&table(3, 10, *units)).is_err()));
        assert!((0..32).all(|length| joules(&table(3, 10, 1)[..length]).is_err()));
    }
}
