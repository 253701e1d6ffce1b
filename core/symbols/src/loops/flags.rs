//! The flags that a compiler has written into `DW_AT_producer`.

const KEPT: [&str; 7] =
    ["-O", "-march=", "-mcpu=", "-ffast-math", "-fno-math-errno", "-fopenmp", "-fltrans"];

/// Those that bear on speed. `None` if it has recorded none at all.
pub fn flags(producer: &str) -> Option<Vec<String>> {
    let words = || producer.split(' ').filter(|word| word.starts_with('-'));
    let is_kept = |word: &&str| {
        KEPT.iter().any(|start| word.starts_with(start)) || word.ends_with("-vectorize")
    };
    let kept = Vec::from_iter(words().filter(is_kept).map(String::from));
    // Intel's and NVIDIA's compilers optimise unless they are told not to.
    let has_level = kept.iter().any(|flag| flag.starts_with("-O"));
    (has_level || producer.starts_with("GNU ") && words().next().is_some()).then_some(kept)
}
