//! The ranks' courses, in a size that does not depend on the number of ranks.

use std::collections::BTreeMap;

use perfrig_sdk::account::{Course, Kind, Phase};

const MOST_COURSES: usize = 128;
/// Of a course that stands for several ranks.
const SHARED_PHASES: usize = 100;

/// A course's ranks and phases, in a tenth of its memory.
struct Held((u32, u32), Vec<(f32, [u8; Kind::ALL.len()])>);

#[derive(Default)]
pub struct Courses(Vec<Held>);

impl Courses {
    pub fn add(&mut self, course: Course) {
        let packed = |Phase(end, parts): &Phase| {
            (*end, Kind::ALL.map(|kind| parts.get(&kind).copied().unwrap_or(0)))
        };
        self.0.push(Held(course.ranks, course.phases.iter().map(packed).collect()));
    }

    pub fn finish(self) -> Vec<Course> {
        self.0.chunks(self.0.len().div_ceil(MOST_COURSES).max(1)).map(mean).collect()
    }
}

/// At each time, of the ranks that have not ended yet.
fn mean(group: &[Held]) -> Course {
    let mut course = Course::default();
    course.ranks = (group[0].0.0, group[group.len() - 1].0.1);
    let named =
        |parts: [f64; Kind::ALL.len()]| BTreeMap::from_iter(Kind::ALL.into_iter().zip(parts));
    if let [Held(_, phases)] = group {
        phases
            .iter()
            .for_each(|(end, parts)| course.push((*end).into(), &named(parts.map(f64::from))));
        return course;
    }
    let ends = group.iter().filter_map(|held| Some(f64::from(held.1.last()?.0)));
    let width = ends.fold(1e-3, f64::max) / SHARED_PHASES as f64;
    let mut sums = [[0.0; Kind::ALL.len()]; SHARED_PHASES];
    for Held(_, phases) in group {
        let mut from = 0.0;
        for (end, parts) in phases {
            let to = f64::from(*end) / width;
            for (at, sum) in
                sums.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize)
            {
                let overlap = (to.min(at as f64 + 1.0) - f64::max(from, at as f64)).max(0.0);
                sum.iter_mut()
                    .zip(parts)
                    .for_each(|(sum, part)| *sum += overlap * f64::from(*part));
            }
            from = to;
        }
    }
    (1..).zip(sums).for_each(|(at, sum)| course.push(f64::from(at) * width, &named(sum)));
    course
}

#[test]
fn neighbours_share_a_course_when_there_are_many() {
    let mut courses = Courses::default();
    for rank in 0..256 {
        let mut course = Course::default();
        course.ranks = (rank, rank);
        course.push(if rank % 2 == 0 { 2.0 } else { 6.0 }, &[(Kind::Compute, 1.0)].into());
        course.push(10.0, &[(Kind::Mpi, 1.0)].into());
        courses.add(course);
    }
    let all = courses.finish();
    assert_eq!((all.len(), all[127].ranks), (128, (254, 255)));
    let expected = [
        Phase(2.0, [(Kind::Compute, 100)].into()),
        Phase(6.0, [(Kind::Compute, 50), (Kind::Mpi, 50)].into()),
        Phase(10.0, [(Kind::Mpi, 100)].into()),
    ];
    assert_eq!(all[127].phases, expected);
}
