//! The JSON Schema of plans, for editors.
//!
//! Keys and descriptions are derived from the types that the parser fills. Here are the values that have a reader of
//! their own, and the test that holds the whole schema to the parser.

use std::borrow::Cow;
use std::marker::PhantomData;

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::commands::{CommandExpect, Pattern};
use super::jobs::{Capture, CommandLine};
use super::values::Hostlist;
use super::{
    Count, Day, DevicePattern, Fabric, FabricKey, Firmware, MessageSize, OneOrMany, Pairs, Partition, Plan, Switch,
    Window, may_be_blank, pairs,
};
use crate::units::{Link, LinkSpec, Mtu, PcieLink, Percent, Rate, RateMark, Span};

/// Draft 7, which yaml-language-server reads.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let generator = settings.with_transform(RecursiveTransform(as_yaml_is_read)).into_generator();
    let mut schema = generator.into_root_schema_for::<Plan>().to_value();
    schema["title"] = "shakedown plan".into();
    allow_blanks(&mut schema, &[]);
    schema
}

/// Rust's types say that an optional key may be null and that text is never a number. In a plan it is the reverse.
fn as_yaml_is_read(schema: &mut Schema) {
    schema.remove("default");
    schema.remove("format");
    for (list, null) in [("type", json!("null")), ("enum", Value::Null), ("anyOf", json!({"type": "null"}))] {
        if let Some(Value::Array(choices)) = schema.get_mut(list) {
            choices.retain(|choice| *choice != null);
        }
    }
    let is_free_text = ["examples", "enum", "const", "minLength"].iter().all(|keyword| schema.get(*keyword).is_none());
    match schema.get_mut("type") {
        Some(kind) if is_free_text && kinds(kind) == ["string"] => *kind = json!(["string", "number"]),
        _ => {}
    }
}

fn allow_blanks(schema: &mut Value, keys: &[String]) {
    for (key, value) in schema.get_mut("properties").and_then(Value::as_object_mut).into_iter().flatten() {
        let keys = [keys, std::slice::from_ref(key)].concat();
        if may_be_blank(&keys) {
            match value.get_mut("anyOf").and_then(Value::as_array_mut) {
                Some(choices) => choices.push(json!({"type": "null"})),
                None => value["type"] = json!([kinds(&value["type"]), vec!["null"]].concat()),
            }
        }
        allow_blanks(value, &keys);
    }
}

/// The names in a `type`, which is one or a list.
fn kinds(kind: &Value) -> Vec<&str> {
    kind.as_array().map_or(std::slice::from_ref(kind), Vec::as_slice).iter().filter_map(Value::as_str).collect()
}

/// One of an enum's names. Deriving its schema would make schemars part of the library's interface.
pub(super) struct NameOf<T>(PhantomData<T>);

macro_rules! schemas {
    ($([$($generics:tt)*] $name:ty => |$generator:pat_param| $schema:expr;)*) => {$(
        impl<$($generics)*> JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )*};
}

schemas! {
    [] Hostlist => |_| text(&["node[01-16]"]);
    [] DevicePattern => |_| text(&["mlx5_0", "mlx5_0:1", "0000:3b:00.0"]);
    [] Link => |_| text(&["4xEDR", "4xHDR", "HDR100", "4xNDR", "NDR200", "4xXDR"]);
    [] LinkSpec => |_| text(&["4xEDR", "4xHDR", "HDR100", "4xNDR", "NDR200", "4xXDR", "100GbE", "400GbE"]);
    [] PcieLink => |_| text(&["gen3 x16", "gen4 x16", "gen5 x16"]);
    [] Rate => |_| text(&["180 Gb/s"]);
    [] RateMark => |_| text(&["90%", "180 Gb/s"]);
    [] Percent => |_| text(&["3%"]);
    [] Span => |_| text(&["2 us", "30s", "10min"]);
    [] Window => |_| text(&["200ms", "10s", "10min"]);
    [] MessageSize => |_| text(&["8B", "64KiB", "1MiB"]);
    [] Day => |_| text(&["2027-01-15"]);
    [] Capture => |_| text(&[r"^8\s+(\S+)"]);
    [] Pattern => |generator| String::json_schema(generator);
    [] CommandLine => |generator| String::json_schema(generator);
    // YAML takes 20.39 and 0x8001 for numbers.
    [] Firmware => |_| json_schema!({"type": ["string", "number"], "examples": ["same", "20.39.1002", ">= 20.39"]});
    [] Partition => |_| json_schema!({"type": ["string", "integer"], "examples": ["0x8001"]});
    [] super::PlannedBer => |_| json_schema!({"type": ["string", "number"], "examples": ["1e-15", "1e-7"]});
    [] Mtu => |_| json_schema!({"type": "integer", "enum": [256, 512, 1024, 2048, 4096]});
    [const MOST: u64] Count<MOST> => |_| json_schema!({"type": "integer", "minimum": 1, "maximum": MOST});
    [T: JsonSchema] OneOrMany<T> => |generator| {
        // Outside a list, a number is not taken for text.
        let mut one = T::json_schema(generator);
        one.insert("minLength".into(), 1.into());
        json_schema!({"anyOf": [one, Vec::<T>::json_schema(generator)]})
    };
    [T: JsonSchema] Switch<T> => |generator| {
        let mut settings = T::json_schema(generator);
        settings.insert("type".into(), json!(["object", "boolean"]));
        settings
    };
    [T: strum::VariantNames] NameOf<T> => |_| json_schema!({"type": "string", "enum": T::VARIANTS});
    [] FabricKey => |generator| {
        json_schema!({"anyOf": [{"type": "boolean"}, {"enum": ["auto"]}, Fabric::json_schema(generator)]})
    };
    [] Pairs => |generator| {
        let pair = json!({"type": "array", "minItems": 2, "maxItems": 2, "examples": [["node01", "node02"]]});
        let listed = json!({"type": "array", "minItems": 1, "items": pair});
        json_schema!({"anyOf": [{"enum": ["all", "ring", "cover", "spread"]}, pairs::Keys::json_schema(generator), listed]})
    };
}

fn text(examples: &[&str]) -> Schema {
    json_schema!({"type": "string", "examples": examples})
}

pub(super) fn word_or_rules_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"anyOf": [{"enum": ["success", "same"]}, CommandExpect::json_schema(generator)]})
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::acceptance::plan::from_yaml;

    fn list(value: &Value) -> impl Iterator<Item = &Value> {
        value.as_array().into_iter().flatten()
    }

    /// Values that try each key, example and bound once, and whether the schema allows them. The first is allowed.
    fn trials(schema: &Value) -> Vec<(Value, bool)> {
        let offered = list(&schema["examples"]).chain(list(&schema["enum"])).chain(schema.get("const"));
        let mut values: Vec<_> = offered.map(|value| (value.clone(), true)).collect();
        values.extend(list(&schema["anyOf"]).chain(list(&schema["oneOf"])).flat_map(trials));
        for kind in kinds(&schema["type"]).into_iter().filter(|_| values.is_empty()).collect::<Vec<_>>() {
            values.extend(match kind {
                "object" => trials_of_keys(schema),
                "array" => trials(&schema["items"]).into_iter().map(|(item, ok)| (json!([item]), ok)).collect(),
                "integer" => {
                    let bound = |name: &str, past: i64| {
                        schema[name].as_i64().map(|bound| [(json!(bound), true), (json!(bound + past), false)])
                    };
                    bound("minimum", -1).into_iter().chain(bound("maximum", 1)).flatten().collect()
                }
                "string" => vec![(json!("text"), true)],
                "number" => vec![(json!(1.5), true)],
                "boolean" => vec![(json!(false), true)],
                _ => vec![(Value::Null, true)],
            });
        }
        values
    }

    fn trials_of_keys(schema: &Value) -> Vec<(Value, bool)> {
        let Some(keys) = schema["properties"].as_object() else {
            let values = trials(&schema["additionalProperties"]);
            return values.into_iter().map(|(value, ok)| (json!({"any": value}), ok)).collect();
        };
        assert_eq!(schema["additionalProperties"], false, "{schema}");
        let mut values = Vec::new();
        for (key, schema_of_key) in keys {
            assert!(schema_of_key["description"].is_string(), "`{key}` needs a doc comment for editors to show");
            let needed = list(&schema["required"]).chain(list(&schema["dependencies"][key])).filter_map(Value::as_str);
            let others: Value = needed.map(|other| (other, trials(&keys[other]).swap_remove(0).0)).collect();
            for (value, ok) in trials(schema_of_key) {
                let mut object = others.clone();
                object[key] = value;
                values.push((object, ok));
            }
        }
        let mut misspelt = values[0].0.clone();
        misspelt["misspelt"] = true.into();
        values.push((misspelt, false));
        values
    }

    #[test]
    fn the_parser_takes_every_key_and_value_that_the_schema_offers_and_nothing_past_its_bounds() {
        let plans = trials(&schema());
        assert!(plans.len() > 400, "{}", plans.len());
        for (plan, is_allowed) in plans {
            let read = from_yaml::<Plan>(&plan.to_string().replace("null", " "));
            assert_eq!(read.is_ok(), is_allowed, "{plan}: {:?}", read.err());
        }
    }
}
