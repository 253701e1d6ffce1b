//! Every constant, structure and field that the plugin declares, against NVIDIA's headers.

use super::*;

/// The structures of CUPTI's that one of ours stands for. Records have numbered versions.
fn theirs(ours: &str, header: &str) -> Vec<String> {
    let ends = header.lines().filter_map(|line| line.strip_prefix("} ")?.strip_suffix(';'));
    let is_version = |name: &&str| {
        let version = name.strip_prefix(ours);
        version.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let versions: Vec<_> = ends.filter(is_version).map(Into::into).collect();
    if versions.is_empty() { vec![ours.into()] } else { versions }
}

fn assertions(declared: &str, records: &str) -> Vec<String> {
    let (mut checks, mut ours) = (Vec::new(), "");
    for line in declared.lines() {
        if let Some(name) = line.strip_prefix("struct ") {
            ours = name.trim_end_matches(" {");
        } else if let Some((name, _)) = line.split_once(" = ") {
            checks.push(format!("(long)ours::{0} == (long)::{0}", name.trim()));
        } else if line.starts_with("    ") && !line.contains("skipped") {
            let field = line.trim_end_matches(';').rsplit([' ', '*']).next().unwrap();
            checks.extend(theirs(ours, records).iter().map(|theirs| match field {
                // Later versions may add to them.
                "end_[0]" => format!(
                    "offsetof(ours::{ours}, end_) == {theirs}_STRUCT_SIZE || (CUPTI_API_VERSION > \
                     130001 && offsetof(ours::{ours}, end_) < {theirs}_STRUCT_SIZE)"
                ),
                _ => format!(
                    "offsetof(ours::{ours}, {field}) == offsetof(::{theirs}, {field}) && \
                     sizeof(ours::{ours}::{field}) == sizeof(::{theirs}::{field})"
                ),
            }));
        }
    }
    checks
}

#[test]
fn sizes_offsets_and_constants_are_nvidias() {
    let Some(cuda) = wheel("13.0") else { return };
    let sandbox = Sandbox::new();
    let declared =
        std::fs::read_to_string(checkout().join("plugins/backends/nvidia/c/abi.h")).unwrap();
    let compile = |cupti: &Path, declared: &str| {
        let records = std::fs::read_to_string(cupti.join("include/cupti_activity.h")).unwrap();
        let checks = assertions(declared, &records);
        assert!(checks.len() > 170, "{checks:#?}");
        let headers = [
            "_activity",
            "_driver_cbid",
            "_version",
            "_profiler_host",
            "_range_profiler",
            "_target",
        ];
        let mut source: String =
            headers.iter().map(|header| format!("#include <cupti{header}.h>\n")).collect();
        source += &format!("namespace ours {{\n{declared}}}\n");
        source.extend(checks.iter().map(|check| format!("static_assert({check}, \"\");\n")));
        sandbox.put("abi.cpp", source);
        let mut compiler = sandbox.command("c++");
        compiler.args(["-w", "-fsyntax-only", "abi.cpp"]);
        for directory in [cupti, &cuda] {
            compiler.arg("-I").arg(directory.join("include"));
        }
        compiler
    };
    for cupti in ["12.6", "13.0", "13.2"].into_iter().filter_map(wheel) {
        compile(&cupti, &declared).expect(0);
    }
    let moved = declared.replace("skipped2[10]", "skipped2[12]");
    assert_has(&compile(&cuda, &moved).expect(1).stderr, "CUpti_ActivityKernel10, name");
}
