//! Adds up the calls on files, and puts files into groups until there are few enough.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::account::{FileCallPath, FileCalls, FileOperation, FileUse, Files, Place};

/// So many of the heaviest keep their paths, and the rest go into as many groups at most.
const HEAVIEST: usize = 60;
const MOST_CALL_PATHS: usize = 200;
/// So many whose paths differ only in their numbers become one group.
const FEWEST_ALIKE: usize = 17;
/// Files in these are one group for each, unless they took a rank this long.
const SYSTEMS: [&str; 7] = ["/bin/", "/etc/", "/lib/", "/lib64/", "/proc/", "/sys/", "/usr/"];
const LEAST_SYSTEMS_SECONDS: f64 = 0.002;
/// A path that was never found keeps its name from so many calls on. All others together are one row,
/// unless they have ten times as many.
const FREQUENT_FAILURES: u64 = 100;
/// While ranks are added.
const MOST_HELD: usize = 30_000;

type Caller = (FileOperation, Place, Vec<String>);

#[derive(Default)]
pub struct FileSum {
    is_known: bool,
    files: BTreeMap<String, (FileUse, BTreeMap<Caller, FileCallPath>)>,
}

/// Each run of digits in the name becomes a star, as in the preloaded library.
fn name_pattern(path: &str) -> String {
    let (directory, name) = path.split_at(path.rfind('/').map_or(0, |slash| slash + 1));
    directory.to_owned() + &pattern(name)
}

/// An ending such as `.h5` keeps its digits.
fn pattern(text: &str) -> String {
    let is_ending = |dot: &usize| {
        text[dot + 1..].starts_with(|it: char| it.is_ascii_alphabetic()) && text.len() - dot <= 4
    };
    let (text, ending) = text.split_at(text.rfind('.').filter(is_ending).unwrap_or(text.len()));
    let mut pattern =
        Vec::from_iter(text.chars().map(|it| if it.is_ascii_digit() { '*' } else { it }));
    pattern.dedup_by(|later, earlier| (*later, *earlier) == ('*', '*'));
    String::from_iter(pattern) + ending
}

/// The group of all that is in its directory, or below the one that has `depth` parts.
fn directory_group(path: &str, depth: usize) -> String {
    match path.match_indices('/').take(depth + 1).last() {
        Some((slash, _)) => format!("{}/*", &path[..slash]),
        None => path.into(),
    }
}

fn add_path(all: &mut BTreeMap<Caller, FileCallPath>, path: FileCallPath) {
    let sum = all.entry((path.operation, path.place, path.callers)).or_default();
    sum.ranks.add(&path.ranks);
    sum.calls.add(&path.calls);
}

impl FileSum {
    pub fn add(&mut self, files: Files) {
        self.is_known = true;
        files.by_file.into_iter().for_each(|file| _ = self.add_file(file, u64::max));
        for path in files.by_call_path {
            if let Some((_, paths)) = self.files.get_mut(&path.path) {
                add_path(paths, path);
            }
        }
        if self.files.len() > MOST_HELD {
            self.reduce(MOST_HELD / 8);
        }
    }

    /// `count` joins the numbers of files.
    fn add_file(
        &mut self,
        file: FileUse,
        count: fn(u64, u64) -> u64,
    ) -> &mut BTreeMap<Caller, FileCallPath> {
        let (sum, paths) = self.files.entry(file.path).or_default();
        (sum.files, sum.most_opens) =
            (count(sum.files, file.files), sum.most_opens.max(file.most_opens));
        sum.ranks.add(&file.ranks);
        for (operation, calls) in file.calls {
            sum.calls.entry(operation).or_default().add(&calls);
        }
        paths
    }

    fn rename(&mut self, moves: Vec<(String, String)>) {
        for (old, new) in moves.into_iter().filter(|(old, new)| old != new) {
            let Some((mut file, paths)) = self.files.remove(&old) else { continue };
            file.path = new;
            let sum = self.add_file(file, u64::saturating_add);
            for (key, mut path) in paths {
                (path.operation, path.place, path.callers) = key;
                add_path(sum, path);
            }
        }
    }

    fn join_alike(&mut self, pattern: fn(&str) -> String) {
        let mut alike = BTreeMap::<String, Vec<&String>>::new();
        self.files.keys().for_each(|path| alike.entry(pattern(path)).or_default().push(path));
        alike.retain(|group, paths| paths.len() >= FEWEST_ALIKE || self.files.contains_key(group));
        let moves = alike.into_iter().flat_map(|(group, paths)| {
            paths.into_iter().map(move |path| (path.clone(), group.clone()))
        });
        self.rename(moves.collect());
    }

    fn reduce(&mut self, heaviest: usize) {
        self.join_alike(name_pattern);
        self.join_alike(pattern);
        if self.files.len() <= 2 * heaviest {
            return;
        }
        let mut all =
            Vec::from_iter(self.files.iter().map(|(path, (file, _))| (path, file.seconds())));
        all.sort_by(|a, b| b.1.total_cmp(&a.1));
        let light = Vec::from_iter(all[heaviest..].iter().map(|(path, _)| *path));
        let groups = |depth| light.iter().map(move |path| directory_group(path, depth));
        let deepest = light.iter().map(|path| path.matches('/').count()).max().unwrap_or(0);
        let fits = |depth: &usize| BTreeSet::from_iter(groups(*depth)).len() <= heaviest;
        let depth = (0..deepest).rev().find(fits).unwrap_or(0);
        self.rename(light.iter().map(|path| (*path).clone()).zip(groups(depth)).collect());
    }

    /// Programs also try whether an argument is a file, and that may be a password.
    fn hide_missing(&mut self) {
        let failures = |(path, (file, _)): (&String, &(FileUse, _))| {
            let FileCalls { count, failed, .. } = file.calls.values().sum();
            (count == failed && count < FREQUENT_FAILURES).then(|| (path.clone(), count))
        };
        let missing = Vec::from_iter(self.files.iter().filter_map(failures));
        let is_storm =
            missing.iter().map(|(_, count)| count).sum::<u64>() >= 10 * FREQUENT_FAILURES;
        let group =
            |path: &str| if is_storm { directory_group(path, 2) } else { FileUse::MISSING.into() };
        self.rename(missing.into_iter().map(|(path, _)| (path.clone(), group(&path))).collect());
    }

    pub fn finish(mut self) -> Option<Files> {
        self.join_alike(name_pattern);
        self.hide_missing();
        let is_light = |(path, (file, _)): &(&String, &(FileUse, _))| {
            SYSTEMS.iter().any(|start| path.starts_with(start))
                && file.seconds() < LEAST_SYSTEMS_SECONDS * file.ranks.count() as f64
        };
        let light = self.files.iter().filter(is_light).map(|(path, _)| path);
        self.rename(
            light
                .map(|path| {
                    (
                        path.clone(),
                        directory_group(path, 1 + usize::from(path.starts_with("/usr/"))),
                    )
                })
                .collect(),
        );
        self.reduce(HEAVIEST);
        let paths = self.files.values().flat_map(|(_, paths)| paths.values());
        let mut times = Vec::from_iter(paths.map(|path| path.calls.seconds));
        times.sort_by(|a, b| b.total_cmp(a));
        let too_light = times.get(MOST_CALL_PATHS).copied().unwrap_or(-1.0);
        let mut files = Files::default();
        for (name, (mut file, paths)) in self.files {
            let mut kept = BTreeMap::new();
            for (key, mut path) in paths {
                path.operation = key.0;
                if path.calls.seconds > too_light {
                    (path.place, path.callers) = (key.1, key.2);
                }
                add_path(&mut kept, path);
            }
            files.by_call_path.extend(kept.into_iter().map(|(key, mut path)| {
                (path.path, (path.operation, path.place, path.callers)) = (name.clone(), key);
                path
            }));
            file.path = name;
            files.by_file.push(file);
        }
        files.by_file.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
        files.by_call_path.sort_by(|a, b| b.calls.seconds.total_cmp(&a.calls.seconds));
        self.is_known.then_some(files)
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::account::Ranks;

    use super::*;

    fn written(rank: u32, paths: &[(String, f64)]) -> Files {
        let mut files = Files::default();
        for (name, seconds) in paths {
            let (mut file, mut path) = (FileUse::default(), FileCallPath::default());
            (path.calls.count, path.calls.seconds, path.ranks) = (1, *seconds, Ranks::one(rank));
            (path.path, path.operation) = (name.clone(), FileOperation::Write);
            (file.path, file.files, file.ranks) = (name.clone(), 1, Ranks::one(rank));
            file.calls.insert(path.operation, path.calls);
            files.by_file.push(file);
            files.by_call_path.push(path);
        }
        files
    }

    #[test]
    fn a_file_of_each_rank_is_one_group_and_a_shared_one_has_its_ranks() {
        let mut sum = FileSum::default();
        for rank in 0..40_000 {
            sum.add(written(
                rank,
                &[(format!("/run7/out_{rank}.h5"), 2.0), ("/run7/mesh".into(), 1.0)],
            ));
        }
        let rows = sum.finish().unwrap().by_file.into_iter();
        let rows = rows.map(|file| format!("{} {} {}", file.path, file.files, file.ranks));
        assert_eq!(Vec::from_iter(rows), ["/run7/out_*.h5 40000 0-39999", "/run7/mesh 1 0-39999"]);
    }

    #[test]
    fn light_files_go_into_their_directories_and_no_call_is_lost() {
        let letters = |number: u32| {
            number.to_string().bytes().map(|it| char::from(it + 49)).collect::<String>()
        };
        let tree =
            (0..5000).map(|at| (format!("/data/{}/{}", letters(at / 10), letters(at)), 1e-6));
        let mut sum = FileSum::default();
        sum.add(written(0, &Vec::from_iter(tree.chain([("/data/a/log".into(), 1.0)]))));
        let files = sum.finish().unwrap();
        assert_eq!([&files.by_file[0].path, &files.by_file[1].path], ["/data/a/log", "/data/*"]);
        let by_path: FileCalls = files.by_call_path.iter().map(|path| &path.calls).sum();
        let count: u64 = files.by_file.iter().map(|file| file.files).sum();
        assert_eq!((files.by_file.len(), count, by_path.count), (HEAVIEST + 1, 5001, 5001));
    }
}
