//! Makes one stack of the native frames and the Python frames of one moment.

use perfrig_python::{Item, Stack};

use super::binary::PythonBinary;
use super::functions::{Functions, PythonFrame, Role};

/// What matters of a native frame.
#[derive(Clone, Copy)]
pub struct Native {
    /// Its instruction, if it is in the interpreter's file.
    pub in_interpreter: Option<u64>,
    /// Its caller's stack pointer. The greatest number if that is not known.
    pub top: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Woven {
    /// Its place among the native frames.
    Native(usize),
    /// With its line.
    Python(PythonFrame, Option<u32>),
    /// The outer Python frames are missing, and so all native ones from here on.
    Cut,
}

/// The Python frames that one call from C has led to, the innermost first.
#[derive(Default)]
struct Group {
    frames: Vec<Woven>,
    /// An address in the frame of that C function, or 0.
    address: u64,
}

fn groups(stack: Stack, functions: &mut Functions) -> Vec<Group> {
    let (mut groups, mut open) = (Vec::new(), Group::default());
    for item in stack.items() {
        match item {
            Item::Call(call) => {
                let frame = functions.frame_of(call);
                let line = matches!(frame, PythonFrame::Function(_)).then_some(call.line);
                open.frames.push(Woven::Python(frame, line));
            }
            Item::Entry(address) => groups.push(Group { address, ..std::mem::take(&mut open) }),
            Item::Cut => open.frames.push(Woven::Cut),
        }
    }
    groups.extend((!open.frames.is_empty()).then_some(open));
    // `multiprocessing` starts its processes with `python -c`, but that line is not the user's.
    let mut inward =
        groups.iter().rev().flat_map(|group| group.frames.iter().rev()).map(|frame| match frame {
            Woven::Python(frame, _) => functions.get(*frame),
            _ => None,
        });
    if inward.next().flatten().is_some_and(|outermost| outermost.file == "<string>")
        && inward
            .next()
            .flatten()
            .is_some_and(|next| matches!(next.role, Some(Role::Service | Role::Spawn)))
    {
        groups.last_mut().map(|group| group.frames.pop());
    }
    groups
}

/// For each group, the native frame that runs it. One past the last if the stack ends before.
fn holders(
    groups: &[Group],
    natives: &[Native],
    binary: &PythonBinary,
    is_whole: bool,
) -> Vec<usize> {
    let own = || (0..natives.len()).filter(|place| natives[*place].in_interpreter.is_some());
    if binary.version.tells_entries() {
        let mut from = 0;
        let holder = |group: &Group| {
            let holds = |place: &usize| group.address < natives[*place].top;
            let mut later =
                (from..natives.len()).filter(|it| natives[*it].in_interpreter.is_some());
            // One that is cut off may be many calls from C further out.
            let found = later.find(holds).filter(|it| natives[*it].top != u64::MAX || *it == from);
            from = found.unwrap_or(natives.len());
            from
        };
        return groups.iter().map(holder).collect();
    }
    // Each group is one frame, and has one call of the loop.
    let is_loop = |place: &usize| {
        natives[*place].in_interpreter.is_some_and(|at| binary.bytecode_loop.contains(&at))
    };
    let mut loops: Vec<usize> = own().filter(is_loop).collect();
    let is_whole = is_whole && !groups.iter().any(|group| group.frames.contains(&Woven::Cut));
    if is_whole && loops.len() == groups.len() + 1 && loops[0] <= 2 {
        // It has not linked its frame yet, or no longer.
        loops.remove(0);
    } else if let Some(first) = own().next().filter(|_| is_whole) {
        // The loop's rare paths are a function of their own, and have no name if it is stripped.
        loops.splice(..0, std::iter::repeat_n(first, groups.len().saturating_sub(loops.len())));
    }
    (0..groups.len()).map(|group| loops.get(group).copied().unwrap_or(natives.len())).collect()
}

/// The innermost comes first. `stack` is `None` if it could not be read, and `natives` are whole if
/// they reach the thread's first function. The interpreter's frames stay only with `keeps_own`.
pub fn weave(
    natives: &[Native],
    is_whole: bool,
    stack: Option<Stack>,
    binary: &PythonBinary,
    keeps_own: bool,
    functions: &mut Functions,
) -> Vec<Woven> {
    let mark = |frame| Woven::Python(frame, None);
    let (groups, holders) = match stack {
        Some(stack) => {
            let groups = groups(stack, functions);
            let holders = holders(&groups, natives, binary, is_whole);
            (groups, holders)
        }
        None => {
            let is_surely_its = |at: u64| !keeps_own || binary.bytecode_loop.contains(&at);
            let outermost =
                natives.iter().rposition(|it| it.in_interpreter.is_some_and(is_surely_its));
            let unread = |_| Group { frames: vec![mark(PythonFrame::Unread)], address: 0 };
            (outermost.iter().map(unread).collect(), outermost.into_iter().collect())
        }
    };
    let mut woven = Vec::with_capacity(natives.len());
    let deepest = usize::from(binary.has_function_for_each_opcode());
    let is_in_loop = stack.is_some()
        && holders.first().is_some_and(|holder| *holder <= deepest && *holder < natives.len())
        && natives[0].in_interpreter.is_some();
    woven.extend(is_in_loop.then_some(mark(PythonFrame::Bytecode)));
    let mut pending = groups.into_iter().zip(holders).peekable();
    for place in 0..=natives.len() {
        match natives.get(place).map(|native| native.in_interpreter) {
            Some(Some(_)) if !keeps_own => {
                let is_marked = matches!(woven.last(), Some(Woven::Python(..)));
                woven.extend((!is_marked).then_some(mark(PythonFrame::Interpreter)));
            }
            Some(_) if !(is_in_loop && place <= deepest) => woven.push(Woven::Native(place)),
            _ => {}
        }
        while let Some((group, _)) = pending.next_if(|(_, holder)| *holder <= place) {
            woven.pop_if(|last| *last == mark(PythonFrame::Interpreter));
            woven.extend(group.frames);
        }
    }
    woven.dedup_by(|outer, inner| outer == inner && *inner == mark(PythonFrame::Import));
    let end = woven.iter().position(|frame| *frame == Woven::Cut);
    woven.truncate(end.map_or(woven.len(), |end| end + 1));
    woven
}

#[cfg(test)]
mod tests {
    use perfrig_python::{Symbols, Version};

    use super::*;

    const LOOP: u64 = 0x1000;
    const OTHER: Option<u64> = Some(1);

    /// Each call is a name, and the address of the entry after it if there is one.
    fn bytes_of(calls: &[(&str, Option<u32>)]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (name, entry) in calls {
            let text = ((bytes.len() + 16) << 16 | (bytes.len() + 16 + name.len())) as u32;
            bytes.extend(
                [1, 1, text, text].into_iter().flat_map(u32::to_ne_bytes).chain(name.bytes()),
            );
            bytes.extend(
                entry.iter().flat_map(|at| [u32::MAX, 0, 0, *at]).flat_map(u32::to_ne_bytes),
            );
        }
        bytes
    }

    /// The native frame at place N takes the addresses from 100 N to 100 N + 99.
    fn woven(
        minor: u64,
        loop_size: u64,
        natives: &[Option<u64>],
        calls: &[(&str, Option<u32>)],
    ) -> String {
        let memory = |_, out: &mut [u8]| {
            out.copy_from_slice(&(0x0300_00f0 | minor << 16).to_ne_bytes());
            out.len()
        };
        let symbols = Symbols([0, 8, 0, 0]);
        let version = Version::read(symbols, &memory).unwrap();
        let binary =
            PythonBinary { symbols, version, runtime: 0..0, bytecode_loop: LOOP..LOOP + loop_size };
        let native = |(in_interpreter, place): (&Option<u64>, u64)| Native {
            in_interpreter: *in_interpreter,
            top: 100 * place,
        };
        let natives = Vec::from_iter(natives.iter().zip(1..).map(native));
        let (bytes, mut functions) = (bytes_of(calls), Functions::default());
        let all = weave(&natives, true, Some(Stack(&bytes)), &binary, false, &mut functions);
        let name = |frame| match frame {
            Woven::Python(frame, _) => {
                functions.get(frame).map_or(format!("{frame:?}"), |it| it.name.clone())
            }
            other => format!("{other:?}"),
        };
        Vec::from_iter(all.into_iter().map(name)).join(" ")
    }

    #[test]
    fn a_function_for_an_opcode_counts_as_the_loop_only_where_the_build_has_those() {
        let (natives, calls) = ([OTHER, Some(LOOP), OTHER], [("f", None), ("main", Some(150))]);
        assert_eq!(woven(14, 500, &natives, &calls), "Bytecode f main");
        assert_eq!(woven(14, 50_000, &natives, &calls), "f main");
    }

    #[test]
    fn a_loop_that_has_no_frame_yet_does_not_move_the_others() {
        let natives = [Some(LOOP), OTHER, Some(LOOP), None, Some(LOOP)];
        for (minor, [inner, outer]) in [(9, [0, 0]), (11, [250, 450])] {
            let calls = [("callback", Some(inner)), ("main", Some(outer))];
            assert_eq!(woven(minor, 50_000, &natives, &calls), "callback Native(3) main");
        }
    }

    #[test]
    fn a_part_of_the_loop_without_a_name_does_not_move_the_others() {
        let (natives, calls) =
            ([OTHER, None, Some(LOOP)], [("callback", Some(0)), ("main", Some(0))]);
        assert_eq!(woven(9, 50_000, &natives, &calls), "Bytecode callback Native(1) main");
    }
}
