//! The fuzz targets hold for their seeds, and reach their checks.

#[path = "../../../../tests/fuzz/src/cubex.rs"]
mod cubex;
#[path = "../../../../tests/fuzz/src/filter.rs"]
mod filter;

#[test]
fn real_profiles_add_up_and_real_filters_keep_their_meaning() {
    for sample in ["calls", "stencil_filtered_compressed"].map(crate::sample) {
        assert!(cubex::read_all(&std::fs::read(sample.join("profile.cubex")).unwrap()) >= 2);
        let text = std::fs::read_to_string(sample.join("initial.filter")).unwrap();
        filter::parse_all(&text);
    }
    assert_eq!(filter::parse_all("SCOREP_REGION_NAMES_BEGIN EXCLUDE a* ab INCLUDE b"), 2);
}
