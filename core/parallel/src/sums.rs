//! Adds up amounts by function, and the teams of several processes.

use std::collections::BTreeMap;

use perfrig_sdk::account::{Activity, Cause, Place};
use perfrig_sdk::parallel::OpenMp;

const MOST_FUNCTIONS: usize = 8;
const MOST_CONSTRUCTS: usize = 60;

/// The functions with the largest sums above 0, each at its heaviest line. Amounts may be below 0.
pub fn by_function<'a>(
    amounts: impl IntoIterator<Item = (Activity, &'a Place, f64)>,
) -> Vec<Cause> {
    let mut functions = BTreeMap::<_, BTreeMap<(Activity, &Place), f64>>::new();
    for (activity, place, seconds) in amounts {
        let lines = functions.entry((&place.program, &place.function, &place.file)).or_default();
        *lines.entry((activity, place)).or_default() += seconds;
    }
    let cause = |lines: BTreeMap<(Activity, &Place), f64>| {
        let ((activity, place), _) = lines.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let mut cause = Cause::default();
        (cause.activity, cause.place) = (*activity, (*place).clone());
        cause.thread_seconds = lines.values().sum();
        (cause.thread_seconds > 0.0).then_some(cause)
    };
    let mut causes: Vec<Cause> = functions.into_values().filter_map(cause).collect();
    causes.sort_by(|a, b| b.thread_seconds.total_cmp(&a.thread_seconds));
    causes.truncate(MOST_FUNCTIONS);
    causes
}

/// Those that have most of the sum, each with its share.
pub fn leaders(amounts: impl IntoIterator<Item = (u32, f64)>) -> Vec<(u32, f64)> {
    const MOST: usize = 4;
    let mut amounts = Vec::from_iter(amounts.into_iter().filter(|(_, amount)| *amount > 0.0));
    let sum: f64 = amounts.iter().map(|(_, amount)| amount).sum();
    amounts.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    amounts.into_iter().take(MOST).map(|(rank, amount)| (rank, amount / sum)).collect()
}

fn line_of(place: &Place) -> impl Ord + '_ {
    (&place.program, &place.function, &place.file, place.line, &place.call)
}

/// Puts together what is at one line, and keeps the heaviest.
fn fold<T>(
    items: &mut Vec<T>,
    place: fn(&T) -> &Place,
    weight: fn(&T) -> f64,
    add: impl Fn(&mut T, &mut T),
) {
    items.sort_by(|a, b| line_of(place(a)).cmp(&line_of(place(b))));
    items.dedup_by(|later, first| {
        let is_same = line_of(place(later)) == line_of(place(first));
        if is_same {
            add(first, later);
        }
        is_same
    });
    items.sort_by(|a, b| weight(b).total_cmp(&weight(a)));
    items.truncate(MOST_CONSTRUCTS);
}

/// Adds `other` to `sum`. Its seconds are multiplied by `factor`.
pub fn merge_teams(sum: &mut OpenMp, mut other: OpenMp, factor: f64) {
    sum.threads = sum.threads.max(other.threads);
    sum.parallel_seconds += factor * other.parallel_seconds;
    for ((_, all), (_, own)) in sum.time.parts().into_iter().zip(other.time.parts()) {
        *all += factor * *own;
    }
    for region in &mut other.regions {
        let parts = region.time.parts().map(|(_, seconds)| seconds);
        parts.into_iter().chain([&mut region.seconds]).for_each(|seconds| *seconds *= factor);
    }
    sum.regions.append(&mut other.regions);
    fold(
        &mut sum.regions,
        |it| &it.place,
        |it| it.seconds,
        |all, own| {
            (all.count, all.seconds) =
                (all.count.saturating_add(own.count), all.seconds + own.seconds);
            all.time
                .parts()
                .into_iter()
                .zip(own.time.parts())
                .for_each(|(all, own)| *all.1 += *own.1);
        },
    );
    for barrier in &mut other.barriers {
        barrier.waiting_seconds *= factor;
        barrier.longest_seconds *= factor;
    }
    sum.barriers.append(&mut other.barriers);
    fold(
        &mut sum.barriers,
        |it| &it.place,
        |it| it.waiting_seconds,
        |all, own| {
            if own.slowest_thread != all.slowest_thread
                && own.waiting_seconds > 0.2 * all.waiting_seconds
            {
                all.slowest_thread =
                    own.slowest_thread.filter(|_| all.waiting_seconds < 0.2 * own.waiting_seconds);
            }
            (all.threads, all.count) =
                (all.threads.max(own.threads), all.count.saturating_add(own.count));
            all.waiting_seconds += own.waiting_seconds;
            all.longest_seconds += own.longest_seconds;
        },
    );
    for (all, mut own) in [(&mut sum.locks, other.locks), (&mut sum.schedules, other.schedules)] {
        own.iter_mut().for_each(|construct| construct.seconds *= factor);
        all.append(&mut own);
        fold(
            all,
            |it| &it.place,
            |it| it.seconds,
            |all, own| {
                (all.count, all.seconds) =
                    (all.count.saturating_add(own.count), all.seconds + own.seconds);
            },
        );
    }
    let all = sum.serial_places.iter().map(|it| (it, 1.0));
    let all = all.chain(other.serial_places.iter().map(|it| (it, factor)));
    sum.serial_places =
        by_function(all.map(|(it, factor)| (it.activity, &it.place, factor * it.thread_seconds)));
}
