//! A plan turned back into YAML.

use serde_yaml::Value;

use super::Plan;

impl Plan {
    /// Without the keys that it left out.
    pub fn to_yaml(&self) -> String {
        let mut value = serde_yaml::to_value(self).unwrap_or_default();
        drop_blanks(&mut value);
        serde_yaml::to_string(&value).unwrap_or_default()
    }
}

fn drop_blanks(value: &mut Value) {
    match value {
        Value::Mapping(map) => {
            map.retain(|_, value| !value.is_null() && value.as_sequence().is_none_or(|list| !list.is_empty()));
            map.values_mut().for_each(drop_blanks);
        }
        Value::Sequence(list) => list.iter_mut().for_each(drop_blanks),
        _ => {}
    }
}
