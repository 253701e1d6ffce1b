//! The rules by which CubeLib refuses or misreads a file, checked without perfrig's reader.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Each element with its attributes, and the children that it may have, in their order.
/// `?` marks what may be left out, and `*` what may also repeat.
const GRAMMAR: [(&str, &str, &str); 16] = [
    ("cube", "version", "attr* doc? metrics program system"),
    ("attr", "key value", ""),
    ("doc", "", "mirrors"),
    ("mirrors", "", "murl*"),
    ("metrics", "", "metric metric*"),
    ("metric", "id type", "disp_name uniq_name dtype uom url descr attr* metric*"),
    ("program", "", "region region* cnode cnode*"),
    ("region", "id mod begin end", "name mangled_name paradigm role url descr attr*"),
    ("cnode", "id calleeId", "parameter* attr* cnode*"),
    ("parameter", "partype parkey parvalue", ""),
    ("system", "", "systemtreenode systemtreenode* topologies?"),
    ("systemtreenode", "Id", "name class attr* systemtreenode* locationgroup*"),
    ("locationgroup", "Id", "name rank type location location*"),
    ("location", "Id", "name rank type"),
    ("topologies", "", "cart*"),
    ("cart", "name ndims", "dim* coord*"),
];

#[track_caller]
pub fn assert_strict(file: &Path) {
    if let Err(problem) = check(&std::fs::read(file).unwrap()) {
        panic!("CubeLib would not read {}: {problem}", file.display());
    }
}

macro_rules! require {
    ($holds:expr, $($problem:tt)*) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!($($problem)*));
        }
    };
}

pub fn check(file: &[u8]) -> Result<(), String> {
    let mut members = members(file)?;
    let ids = check_anchor(members.remove("anchor.xml").ok_or("no anchor.xml")?)?;
    let count = |tag: &str| ids.get(tag).map_or(0, Vec::len);
    for metric in 0..count("metric") {
        match ["index", "data"].map(|ending| members.remove(&*format!("{metric}.{ending}"))) {
            [None, None] => {}
            [Some(index), Some(data)] => {
                check_rows(index, data, count("cnode"), count("location"))?
            }
            _ => return Err(format!("metric {metric} lacks its index or its data")),
        }
    }
    members.remove("perfrig.places");
    members.remove("remapping.spec");
    require!(members.is_empty(), "members of no metric: {:?}", members.keys());
    Ok(())
}

fn members(mut file: &[u8]) -> Result<BTreeMap<&str, &[u8]>, String> {
    let mut members = BTreeMap::new();
    while file.iter().any(|byte| *byte != 0) {
        let (header, rest) = file.split_at_checked(512).ok_or("a header is cut off")?;
        let text = |at: usize| {
            str::from_utf8(header[at..].split(|byte| *byte == 0).next().unwrap()).unwrap()
        };
        let (name, size) =
            (text(0), usize::from_str_radix(text(124), 8).map_err(|why| why.to_string())?);
        require!(&header[257..262] == b"ustar", "{name} has no ustar magic");
        require!(!name.contains('/'), "{name} is not a bare name");
        require!(size % 512 != 0, "the size of {name} is a multiple of 512");
        require!(members.insert(name, &rest[..size]).is_none(), "{name} comes twice");
        file = &rest[size.next_multiple_of(512)..];
    }
    Ok(members)
}

fn check_rows(
    index: &[u8],
    data: &[u8],
    call_paths: usize,
    locations: usize,
) -> Result<(), String> {
    let numbers =
        index.strip_prefix(b"CUBEX.INDEX\x01\0\0\0\0\0\x01").ok_or("an index is not sparse")?;
    let (numbers, rest) = numbers.as_chunks();
    let numbers: Vec<usize> =
        numbers.iter().map(|bytes| u32::from_le_bytes(*bytes) as usize).collect();
    let (count, positions) = (numbers[0], &numbers[1..]);
    require!(
        rest.is_empty() && count == positions.len() && count > 0,
        "an index has the wrong length"
    );
    require!(positions.is_sorted_by(|a, b| a < b), "an index is not ascending");
    require!(positions[count - 1] < call_paths, "an index points past the call paths");
    let rows = data.strip_prefix(b"CUBEX.DATA").ok_or("data has no magic")?;
    require!(rows.len() == count * locations * 8, "data does not have the rows of its index");
    Ok(())
}

fn check_text(text: &str) -> Result<(), String> {
    let entities = ["amp;", "lt;", "gt;", "quot;", "apos;"];
    let named =
        text.split('&').skip(1).all(|rest| entities.iter().any(|entity| rest.starts_with(entity)));
    require!(named && !text.contains(['<', '>', '"', '\n']), "badly escaped text: {text}");
    Ok(())
}

fn check_children(tag: &str, wanted: &str, mut children: &[&str]) -> Result<(), String> {
    for part in wanted.split_whitespace() {
        let name = part.trim_end_matches(['*', '?']);
        let most = if part.ends_with('*') { usize::MAX } else { 1 };
        let found = children.iter().take_while(|child| **child == name).take(most).count();
        require!(found > 0 || name != part, "<{tag}> lacks <{name}> in its place");
        children = &children[found..];
    }
    require!(children.is_empty(), "<{tag}> has a stray <{}>", children[0]);
    Ok(())
}

/// Returns the ids of each kind of element, in document order.
fn check_anchor(anchor: &[u8]) -> Result<BTreeMap<&str, Vec<usize>>, String> {
    let plain = |byte: &u8| *byte == b'\n' || (b' '..=b'~').contains(byte);
    require!(anchor.iter().all(plain), "anchor.xml has a control or non-ASCII character");
    let xml =
        str::from_utf8(anchor).unwrap().strip_prefix(r#"<?xml version="1.0" encoding="UTF-8"?>"#);
    let xml = xml.ok_or("the declaration differs")?.trim();
    require!(xml.starts_with(r#"<cube version="4.4">"#), "the version is not 4.4");

    let (mut open, mut ids) = (vec![("", Vec::new())], BTreeMap::<&str, Vec<usize>>::new());
    for piece in xml.split('<').skip(1) {
        let (inside, text) = piece.split_once('>').ok_or("a raw < in text")?;
        let tag = inside.trim_matches('/').split(' ').next().unwrap();
        let rule = GRAMMAR.iter().find(|rule| rule.0 == tag);
        if inside.starts_with('/') || rule.is_some() {
            require!(text.trim().is_empty(), "stray text: {text}");
        } else if !["dim", "coord"].contains(&tag) {
            check_text(text)?;
        }
        if inside.starts_with('/') {
            let (opened, children) = open.pop().unwrap();
            require!(opened == tag, "</{tag}> closes <{opened}>");
            check_children(tag, rule.map_or("", |rule| rule.2), &children)?;
            continue;
        }
        let pieces: Vec<&str> = inside[tag.len()..].trim_end_matches('/').split('"').collect();
        let mut keys = Vec::new();
        for [key, value] in pieces.as_chunks().0 {
            let key = key.trim_matches([' ', '=']);
            check_text(value)?;
            keys.push(key);
            if ["id", "Id", "calleeId"].contains(&key) {
                let number = value.parse().map_err(|_| format!("{key} is not a number"))?;
                ids.entry(if key == "calleeId" { key } else { tag }).or_default().push(number);
            }
        }
        let as_wanted =
            keys.join(" ") == rule.map_or("", |rule| rule.1) && pieces.last() == Some(&"");
        require!(as_wanted || ["dim", "coord"].contains(&tag), "wrong attributes: <{inside}>");
        let closes_itself = ["attr", "parameter", "dim"].contains(&tag);
        require!(inside.ends_with('/') == closes_itself, "<{inside}> closes in the wrong way");
        open.last_mut().unwrap().1.push(tag);
        if !closes_itself {
            open.push((tag, Vec::new()));
        }
    }
    require!(open == [("", vec!["cube"])], "anchor.xml is not one whole <cube>");

    let callees = ids.remove("calleeId").unwrap_or_default();
    require!(callees.iter().all(|id| *id < ids["region"].len()), "a callee is not defined");
    require!(ids["cnode"].is_sorted(), "the cnodes are not numbered in pre-order");
    for (tag, ids) in &ids {
        require!(
            BTreeSet::from_iter(ids).into_iter().copied().eq(0..ids.len()),
            "gaps in the ids of <{tag}>"
        );
    }
    Ok(ids)
}
