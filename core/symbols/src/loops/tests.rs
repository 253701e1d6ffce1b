//! Code from compilers is tested in `tests/cli/planted`.

use perfrig_sdk::account::Build;
use proptest::collection::vec;
use proptest::prelude::*;

use super::graph::Graph;
use super::op::{Flow, Op};
use super::*;

fn study_all(machine: &Machine, code: &[u8], start: u64) -> Option<Study> {
    let hit = |at: u64| Hit { address: start + at, seconds: 1.0, is_math_call: at % 29 == 28 };
    let hits = Vec::from_iter((0..code.len() as u64).map(hit));
    let context = Context {
        build: &Build::default(),
        line_of: &|address| Some(address / 8),
        exceeds_near_cache: true,
        notable_seconds: 0.0,
        exceeds_last_cache: false,
    };
    of_code(machine, code, start, &hits, &context)
}

fn cycles(flows: &[Flow]) -> Vec<(Option<usize>, Vec<usize>)> {
    let ops = (0..).zip(flows).map(|(address, flow)| Op { address, flow: *flow, ..Op::default() });
    Graph::of(&Vec::from_iter(ops)).cycles().into_iter().map(|it| (it.parent, it.body)).collect()
}

#[test]
fn loops_nest_and_begin_where_they_are_entered() {
    use Flow::*;
    let nest = cycles(&[Next, Next, Next, Branch(2), Branch(1), End]);
    assert_eq!(nest, [(None, vec![1, 2, 3, 4]), (Some(0), vec![2, 3])]);
    assert_eq!(cycles(&[Jump(2), Next, Branch(1), End]), [(None, vec![2, 1])]);
    // A jump back to a shared ending is no loop.
    assert_eq!(cycles(&[Branch(3), Next, End, Jump(1)]), []);
    assert_eq!(cycles(&[Next, Table, Jump(0), End]), [(None, vec![0, 1, 2])]);
}

#[test]
fn flags_are_known_only_where_the_compiler_records_them() {
    let level = |producer| flags(producer).map(|all| all.join(" "));
    assert_eq!(level("GNU C17 12.2.0 -mtune=generic -g -fPIC").unwrap(), "");
    let full = "GNU Fortran2008 12.2.0 -march=znver3 -mavx -O3 -fno-tree-vectorize -g";
    assert_eq!(level(full).unwrap(), "-march=znver3 -O3 -fno-tree-vectorize");
    assert_eq!(level("clang version 17 /usr/bin/clang -g -O2 a.c").unwrap(), "-O2");
    for silent in ["GNU C17 12.2.0", "Debian clang version 14.0.6", "Intel(R) C 19.1 -g", ""] {
        assert_eq!(level(silent), None);
    }
}

#[test]
fn a_reserved_shift_is_no_instruction() {
    assert!(study_all(&ARM, &0x5f07_7400_u32.to_le_bytes(), 0).is_none());
}

proptest! {
    #[test]
    fn any_jumps_give_loops_that_lie_in_their_parents(targets in vec((0..4, 0..45_u64), 1..40)) {
        let flow = |(kind, to): &(i32, u64)| [Flow::Next, Flow::Branch(*to), Flow::Jump(*to), Flow::Table][*kind as usize];
        let all = cycles(&Vec::from_iter(targets.iter().map(flow)));
        for (parent, body) in &all {
            prop_assert!(parent.is_none_or(|it| body.iter().all(|at| all[it].1[1..].contains(at))));
        }
    }

    /// Random bytes are seldom all instructions, so those that are go into a loop with arithmetic.
    #[test]
    fn any_x86_code_is_survived(pieces in vec(vec(any::<u8>(), 1..9), 0..200)) {
        let is_code = |piece: &Vec<u8>| (x86::X86.decode)(piece, 0).is_some();
        let mut code = Vec::from_iter(pieces.into_iter().filter(is_code).flatten());
        code.extend([0xf2, 0x0f, 0x58, 0xc1, 0x0f, 0x85]);
        code.extend((-(code.len() as i32) - 4).to_le_bytes());
        code.push(0xc3);
        prop_assert!(study_all(&x86::X86, &code, 0x1000).is_some());
    }

    #[test]
    fn any_arm_code_is_survived(words in vec(any::<u32>(), 0..40)) {
        let is_code = |word: &[u8; 4]| (ARM.decode)(word, 0).is_some();
        let mut code = Vec::from_iter(words.into_iter().map(u32::to_le_bytes).filter(is_code));
        let back = (-(code.len() as i32) - 1) as u32 & 0x7_ffff;
        code.extend([0x1e61_2800, 0x5400_0001 | back << 5, 0xd65f_03c0].map(u32::to_le_bytes));
        prop_assert!(study_all(&ARM, code.as_flattened(), 0x1000).is_some());
    }
}
