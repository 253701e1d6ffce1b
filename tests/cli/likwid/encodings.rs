//! The shipped encodings beside libpfm4's.

use crate::support::*;

/// Each model, and libpfm4's names for its PMUs by the start of their counters' names.
const X86: [(&str, &str); 12] = [
    ("broadwell-ep", "bdw_ep M=bdx_unc_imc0 CB=bdx_unc_cbo0 B=bdx_unc_ha0 Q=bdx_unc_qpi0"),
    ("skylake-sp", "skx M=skx_unc_imc0 CB=skx_unc_cha0 SB=skx_unc_upi0"),
    ("cascadelake", "clx M=skx_unc_imc0 CB=skx_unc_cha0 SB=skx_unc_upi0"),
    ("icelake", "icl"),
    ("icelake-sp", "icx M=icx_unc_imc0"),
    ("sapphirerapids", "spr M=spr_unc_imc0 U=spr_unc_cha0"),
    ("emeraldrapids", "emr M=spr_unc_imc0 U=spr_unc_cha0"),
    ("graniterapids", "gnr M=gnr_unc_imc0"),
    ("zen2", "amd64_fam17h_zen2"),
    ("zen3", "amd64_fam19h_zen3 CP=amd64_fam19h_zen3_l3"),
    ("zen4", "amd64_fam19h_zen4"),
    ("zen5", "amd64_fam1ah_zen5 CP=amd64_fam1ah_zen5_l3"),
];
pub const ARM: [(&str, &str); 5] = [
    ("neoverse-n1", "arm_n1"),
    ("neoverse-n2", "arm_n2"),
    ("neoverse-v1", "arm_v1"),
    ("neoverse-v2", "arm_v2"),
    ("a64fx", "arm_a64fx"),
];
pub const POWER: [(&str, &str); 3] =
    [("power8", "power8"), ("power9", "power9"), ("power10", "power10")];

/// libpfm4 gives the codes for a general counter, and perfrig those for the fixed one.
const ALTERNATIVES: [(&str, u64); 2] = [("PM_RUN_CYC", 0x200f4), ("PM_RUN_INST_CMPL", 0x400fa)];

pub struct Comparison {
    /// The input for `pfm.c`.
    pub questions: String,
    /// Model, event and its two registers.
    shipped: Vec<(&'static str, String, [u64; 2])>,
}

impl Comparison {
    pub fn new(models: &[(&'static str, &str)]) -> Self {
        let (mut questions, mut shipped) = (String::new(), Vec::new());
        for (model, pmus) in models {
            let mut listed =
                Sandbox::new().run(&format!("counters -e --format json --arch {model}")).json();
            let events: Vec<perfrig_sdk::Event> =
                serde_json::from_value(listed["events"].take()).unwrap();
            for event in events.iter().filter(|event| event.help.starts_with("event=")) {
                let mut uncore = pmus.split(' ').filter_map(|word| word.split_once('='));
                let uncore =
                    uncore.find(|(start, _)| event.counter.starts_with(start)).map(|(_, pmu)| pmu);
                let pmu = if event.pmu == "cpu" { pmus.split(' ').next() } else { uncore }
                    .unwrap_or("none");
                let name = &event.name;
                let split = name
                    .match_indices('_')
                    .map(|(at, _)| format!("{}:{}", &name[..at], &name[at + 1..]));
                let names: Vec<String> = match event
                    .help
                    .split([',', ';'])
                    .find_map(|term| term.strip_prefix("libpfm4="))
                {
                    Some(given) => vec![given.into()],
                    None => [name.clone()].into_iter().chain(split).collect(),
                };
                questions.extend(
                    names.iter().map(|name| format!("{pmu}::{name} ")).chain(["\n".into()]),
                );
                shipped.push((*model, name.clone(), [event.perf[0].config, event.perf[0].config1]));
            }
        }
        Self { questions, shipped }
    }

    /// `mode_bits` are those that libpfm4 adds.
    pub fn check(&self, answers: &str, mode_bits: u64) {
        assert_eq!(answers.lines().count(), self.shipped.len());
        let (mut unknown, mut different) =
            (std::collections::BTreeMap::<_, Vec<_>>::new(), Vec::new());
        for ((model, name, ours), answer) in self.shipped.iter().zip(answers.lines()) {
            let Some((first, second)) = answer.split_once(' ') else {
                unknown.entry(model).or_default().push(&name[..]);
                continue;
            };
            let [first, second] =
                [first, second].map(|code| u64::from_str_radix(code, 16).unwrap());
            if [first & !mode_bits, second] != *ours && !ALTERNATIVES.contains(&(name, first)) {
                different.push(format!("{model} {name}: {ours:x?}, but libpfm4 has {answer}"));
            }
        }
        assert_eq!(different, [""; 0]);
        let compared = self.shipped.len() - unknown.values().map(Vec::len).sum::<usize>();
        assert!(2 * compared > self.shipped.len(), "libpfm4 knows only {compared} events");
        println!("{compared} of {} encodings agree with libpfm4", self.shipped.len());
        for (model, names) in unknown {
            skip(&format!("events in libpfm4: {model} {}", names.join(" ")));
        }
    }
}

#[test]
fn x86_encodings_are_libpfm4s() {
    let (sandbox, comparison) = (Sandbox::new(), Comparison::new(&X86));
    sandbox.put("questions", comparison.questions.trim_end());
    sandbox.sh(r#"cc "$0"/tests/programs/pfm.c -ldl -o pfm"#);
    let ran = Ran::from(sandbox.shell("./pfm < questions").output().unwrap());
    if !needs("x86-64", cfg!(target_arch = "x86_64"))
        || !needs("package libpfm4", ran.status != Some(69))
    {
        return;
    }
    comparison.check(&ran.stdout, 0x53_0000);
    // No CPU file has this one.
    for name in ["MACHINE_CLEARS_MEMORY_ORDERING:PMC0", "machine_clears.memory_ordering"] {
        let group =
            sandbox.run(&format!("counters --arch CLX --dry-run --format json -g {name}")).json();
        assert_eq!(group[0]["events"][0]["perf"][0]["config"], 0x2c3);
    }
}
