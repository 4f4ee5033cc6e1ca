//! A hostlist expands to plain names or is refused, and every way of folding gives those names back.
#![no_main]

use std::cmp::Ordering;

use libfuzzer_sys::fuzz_target;
use shakedown::internals::hostset::{self, HostlistError, Steps};

/// Far below the real limit, which would make each input take seconds.
const ROOM: usize = 300;

fuzz_target!(|list: &str| {
    let Ok(names) = hostset::expand_with(list, Steps::Allowed, ROOM) else { return };
    assert!(names.len() <= ROOM);
    assert!(names.iter().all(|name| (1..=255).contains(&name.len()) && !name.contains(['[', ']', ',', ' '])));
    if let Some(too_little) = names.len().checked_sub(1) {
        assert_eq!(hostset::expand_with(list, Steps::Allowed, too_little), Err(HostlistError::TooMany));
    }
    assert_eq!(hostset::expand(&hostset::fold_neighbours(&names)).as_ref(), Ok(&names));

    let mut set = sorted(names.clone());
    set.dedup();
    assert!(set.windows(2).all(|pair| hostset::natural_cmp(&pair[1], &pair[0]) == Ordering::Greater));
    for folded in [hostset::fold(&names), hostset::fold_last_number(&names)] {
        assert_eq!(hostset::expand(&folded).map(sorted).as_ref(), Ok(&set), "{folded}");
    }
    assert_eq!(hostset::fold(&names), hostset::fold(&set), "order and repeats must not change the fold");
});

fn sorted(mut names: Vec<String>) -> Vec<String> {
    names.sort_by(|a, b| hostset::natural_cmp(a, b));
    names
}
