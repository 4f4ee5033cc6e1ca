//! What can be told from a node description, which is free text.

/// Words that only a description left as the factory wrote it contains.
const VENDOR_WORDS: [&str; 5] =
    ["mellanox technologies", "connectx", "infinihost", "infiniband hca", "channel adapter"];

/// The host in a description such as `node001 mlx5_0`.
pub fn host(description: &str) -> Option<&str> {
    let lower = description.to_lowercase();
    let unnamed = VENDOR_WORDS.iter().any(|word| lower.contains(word)) || lower.starts_with("localhost");
    description.split(' ').next().filter(|name| !name.is_empty() && !unnamed)
}

/// Whether the text is a host followed by one of its adapters, as drivers name them.
pub fn names_an_adapter(text: &str) -> bool {
    let adapter = text.split(' ').nth(1).unwrap_or_default().to_lowercase();
    ["mlx", "hca-", "qib", "hfi", "ibp", "ibs"].iter().any(|driver| adapter.starts_with(driver))
}

/// A host's name without its numbers. Hosts that were bought together usually share it.
pub fn family(host: &str) -> String {
    host.replace(|c: char| c.is_ascii_digit(), "")
}

/// The name in a managed switch's description, such as `MF0;leaf01:MQM8700/U1`.
pub fn managed_switch(description: &str) -> Option<&str> {
    Some(description.split_once(';')?.1.rsplit_once(':')?.0)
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
}
