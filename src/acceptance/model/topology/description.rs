//! What can be told from a node description, which is free text.

/// Words that only a description left as the factory wrote it contains.
const VENDOR_WORDS: [&str; 5] =
    ["mellanox technologies", "connectx", "infinihost", "infiniband hca", "channel adapter"];

/// The host in a description such as `node001 mlx5_0`.
pub fn host(description: &str) -> Option<&str> {
    let lower = description.to_lowercase();
    let unnamed = VENDOR_WORDS.iter().any(|word| lower.contains(word)) || lower.starts_with("localhost");
    // Before a host has a name, its descriptions start with nothing, or with the kernel's `(none)`.
    let is_name = |name: &&str| name.starts_with(char::is_alphanumeric) && !is_adapter(&lower);
    description.split(' ').next().filter(is_name).filter(|_| !unnamed)
}

/// Whether the text is a host followed by one of its adapters.
pub fn names_an_adapter(text: &str) -> bool {
    text.split(' ').nth(1).is_some_and(|word| is_adapter(&word.to_lowercase()))
}

/// The driver's name for the card in a description such as `node001 mlx5_0`. `HCA-1` is not one.
pub fn device(description: &str) -> Option<&str> {
    description.split(' ').nth(1).filter(|word| is_adapter(word) && !word.starts_with("hca-"))
}

/// Whether the text is one word that names an adapter as drivers do.
fn is_adapter(lower: &str) -> bool {
    let rest = ["mlx", "hca-", "qib", "hfi", "ibp", "ibs"].iter().find_map(|driver| lower.strip_prefix(driver));
    rest.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()) && !rest.contains(' '))
}

/// A host's name without its numbers. Hosts that were bought together usually share it.
pub fn family(host: &str) -> String {
    host.replace(|c: char| c.is_ascii_digit(), "")
}

/// The name in a managed switch's description, such as `MF0;leaf01:MQM8700/U1`.
pub fn managed_switch(description: &str) -> Option<&str> {
    Some(description.split_once(';')?.1.rsplit_once(':')?.0)
}

/// What a switch was named by its owner. A factory description names nothing.
pub fn switch(description: &str) -> Option<&str> {
    let is_factory = VENDOR_WORDS.iter().any(|word| description.to_lowercase().contains(word));
    managed_switch(description).or((!is_factory).then_some(description.trim())).filter(|name| !name.is_empty())
}

/// Whether this is the SHARP engine inside a switch, which has no cable and no host.
pub fn is_aggregation_node(description: &str) -> bool {
    description.to_lowercase().contains("aggregation node")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn factory_descriptions_name_no_host() {
        assert_eq!(host("gpu-07 HCA-1"), Some("gpu-07"));
        for text in ["MT4129 ConnectX7 Mellanox Technologies", "QLogic Infiniband HCA", "localhost mlx5_0", ""] {
            assert_eq!(host(text), None, "{text}");
        }
    }

    #[test]
    fn a_host_that_has_no_name_yet_is_not_named_after_its_adapter() {
        assert_eq!(["HCA-1", "(none) HCA-1", "mlx5_0", "ibp59s0"].map(host), [None; 4]);
        assert_eq!(["ibs1 mlx5_0", "ibstore"].map(host), [Some("ibs1"), Some("ibstore")]);
    }
}
