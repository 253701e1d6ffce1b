//! Tells code that was built without optimisation. Clang records no flags, and few builds have `-g`.

use perfrig_sdk::account::Build;

use super::op::*;

/// Such code keeps each variable in its frame, and computes in the first few registers.
const LEAST_FRAME_SHARE: f64 = 0.15;
const LEAST_SCRATCH_SHARE: f64 = 0.85;
/// With flags that say so, it only has to be no function with an attribute or a pragma.
const LEAST_FRAME_SHARE_WITH_FLAGS: f64 = 0.08;
const PROLOGUE: usize = 4;
const LONGEST_DELAY_LOOP: usize = 9;

fn has_frame_for_variables(ops: &[Op], machine: &Machine) -> bool {
    let from_stack = Some((machine.frame_pointer, Sum(vec![(machine.stack_pointer, 1)], 0)));
    machine.variable_bases & bit(machine.stack_pointer) != 0
        || ops.iter().take(PROLOGUE).any(|op| op.result == from_stack)
}

/// Whether the function begins by storing its arguments in its frame, and does nothing else with
/// them. `None` if it touches none before its first branch or call.
fn stores_arguments(ops: &[Op], machine: &Machine) -> Option<bool> {
    let (mut arguments, mut answer) = (machine.arguments, None);
    for op in ops.iter().take_while(|op| op.flow == Flow::Next) {
        let is_copy = op.work == Work::Move
            || matches!(&op.result, Some((_, Sum(terms, 0))) if matches!(terms[..], [(_, 1)]));
        if op.is_based_on(arguments) {
            return Some(false);
        } else if op.reads & arguments != 0 && !is_copy {
            let stores = op.access.as_ref().is_some_and(|access| !access.loads);
            answer =
                Some(answer != Some(false) && stores && op.is_based_on(machine.variable_bases));
        }
        arguments &= !op.writes;
    }
    answer
}

pub fn is_unoptimised(ops: &[Op], machine: &Machine, build: &Build) -> bool {
    let share = |part: usize, whole: usize| part as f64 / whole.max(1) as f64;
    let is_variable = |op: &&Op| {
        let is_pair = op.reads.count_ones() > 1 || op.writes.count_ones() > 1;
        op.is_based_on(machine.variable_bases) && !is_pair
    };
    let frame = share(ops.iter().filter(is_variable).count(), ops.len());
    let stores_arguments = stores_arguments(ops, machine);
    // A long formula takes many vector registers at any level, so they count only for want of better.
    let counted = if stores_arguments.is_some() { !VECTORS } else { !0 };
    let results = ops.iter().filter(|op| op.writes & counted != 0 && op.flow == Flow::Next);
    let in_scratch = results.clone().filter(|op| op.writes & !machine.scratch == 0);
    let scratch = share(in_scratch.count(), results.count());
    // With link-time optimisation, the flags are the linker's.
    let has_flags = build.flags.is_some() && !build.has("-fltrans");
    has_frame_for_variables(ops, machine)
        && match build.level() {
            None | Some("-O0") if has_flags => frame >= LEAST_FRAME_SHARE_WITH_FLAGS,
            None | Some("-O0") => {
                frame >= LEAST_FRAME_SHARE
                    && scratch >= LEAST_SCRATCH_SHARE
                    && stores_arguments != Some(false)
            }
            Some(_) => false,
        }
}

/// Whether the loop does nothing but count in a variable, which is then likely to be volatile.
pub fn only_counts(body: &[&Op], machine: &Machine) -> bool {
    let stores = body.iter().filter_map(|op| op.access.as_ref()).filter(|access| access.stores);
    let is_plain = |op: &&Op| {
        let is_local = op.access.is_none() || op.is_based_on(machine.variable_bases);
        is_local && op.flow != Flow::Call && op.work == Work::Other
    };
    body.len() <= LONGEST_DELAY_LOOP && stores.count() == 1 && body.iter().all(is_plain)
}
