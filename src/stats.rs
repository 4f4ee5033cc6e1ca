//! Finding what is usual among nodes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::units::Gbps;

/// Items grouped by a value, the largest group first. Among equally large groups the greater value leads.
pub struct Tally<V, T>(pub Vec<(V, Vec<T>)>);

impl<V: Ord, T> FromIterator<(V, T)> for Tally<V, T> {
    fn from_iter<I: IntoIterator<Item = (V, T)>>(items: I) -> Self {
        let mut groups: Vec<_> = grouped(items).into_iter().rev().collect();
        groups.sort_by_key(|(_, members)| Reverse(members.len()));
        Self(groups)
    }
}

impl<V, T> Tally<V, T> {
    /// Whether no value is more common than all others.
    pub fn is_tied(&self) -> bool {
        matches!(&self.0[..], [(_, first), (_, second), ..] if first.len() == second.len())
    }
}

/// The most common value, or the greatest of those that are equally common.
pub fn commonest<V: Ord>(values: impl IntoIterator<Item = V>) -> Option<V> {
    let tally: Tally<V, ()> = values.into_iter().map(|value| (value, ())).collect();
    tally.0.into_iter().next().map(|(value, _)| value)
}

/// The value whose rate is the most common, or the fastest of those that are equally common.
pub fn usual<T: Copy>(values: impl IntoIterator<Item = T>, rate: impl Fn(T) -> Gbps) -> Option<T> {
    // The bits of positive numbers sort as the numbers do.
    let tally: Tally<_, _> = values.into_iter().map(|value| (rate(value).0.to_bits(), value)).collect();
    tally.0.first().map(|(_, values)| values[0])
}

/// Groups in the order of their keys, so that results never depend on a hash.
pub fn grouped<K: Ord, T>(items: impl IntoIterator<Item = (K, T)>) -> BTreeMap<K, Vec<T>> {
    let mut groups = BTreeMap::<K, Vec<T>>::new();
    for (key, item) in items {
        groups.entry(key).or_default().push(item);
    }
    groups
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_unstable_by(f64::total_cmp);
    Some((values.get(values.len() / 2)? + values[(values.len() - 1) / 2]) / 2.0)
}
