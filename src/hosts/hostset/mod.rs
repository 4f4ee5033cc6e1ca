//! Hostlists such as `r[1-2]n[01-16]`: expanding, folding and ordering.

mod expand;
mod fold;
mod likeness;
mod name;
mod order;
mod table;

pub use expand::{HostlistError, MAX_NAMES, Steps, expand, expand_with, items, outside_brackets};
pub use fold::{fold, fold_for_slurm, fold_last_number, fold_neighbours};
pub use likeness::find_alike;
pub use name::{bare_line, check_harmless, check_name, check_one_column, without_comment};
pub use order::{natural_cmp, sorted_set};
pub use table::only_names;

/// The longest name that DNS allows, with room to spare.
const MAX_NAME_BYTES: usize = 255;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn names() -> impl Strategy<Value = Vec<String>> {
        prop::collection::vec("(r[0-2]|x)?n?[019]{1,3}(-ib[01]?)?", 0..40)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn folding_keeps_each_name_once(names in names()) {
            let unique: Vec<String> = BTreeSet::from_iter(names.clone()).into_iter().collect();
            for folded in [fold(&names), fold_last_number(&names), fold_for_slurm(&names)] {
                let mut back = expand(&folded).unwrap();
                back.sort();
                prop_assert_eq!(&back, &unique);
            }
        }

        #[test]
        fn folding_neighbours_keeps_order_and_repeats(names in names()) {
            prop_assert_eq!(expand(&fold_neighbours(&names)).unwrap(), names);
        }

        #[test]
        fn any_text_expands_or_is_refused(text in r"[\[\]0-9,/ né-]{0,12}") {
            if let Ok(names) = expand(&text) {
                prop_assert!(names.iter().all(|name| !name.is_empty() && !name.contains(['[', ']', ',', ' '])));
            }
        }
    }
}
