//! Public keys in SSH's wire format: a row of fields, each after its length.

use base64::Engine;
use base64::prelude::BASE64_STANDARD as BASE64;

fn fields(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let field;
        (field, bytes) = rest.split_at_checked(u32::from_be_bytes(*length) as usize)?;
        Some(field)
    })
}

/// A key starts with the name of its type.
pub fn kind_of(key: &[u8]) -> Option<&str> {
    str::from_utf8(fields(key).next()?).ok()
}

/// Nothing for a key of another type.
pub fn rsa_bits(key: &[u8]) -> Option<usize> {
    let modulus = fields(key).nth(2).filter(|_| kind_of(key) == Some("ssh-rsa"))?;
    let first = modulus.iter().position(|&byte| byte != 0)?;
    Some(8 * (modulus.len() - first) - modulus[first].leading_zeros() as usize)
}

/// From the text of a `.pub` file.
pub fn from_line(line: &str) -> Option<Vec<u8>> {
    let mut words = line.split_whitespace();
    let (kind, key) = (words.next()?, BASE64.decode(words.next()?).ok()?);
    (kind_of(&key) == Some(kind)).then_some(key)
}

/// From a private key in OpenSSH's own format, which holds it unencrypted.
pub fn from_private_key(text: &str) -> Option<Vec<u8>> {
    let body: String = text.lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect();
    let bytes = BASE64.decode(body).ok()?;
    let rest = bytes.strip_prefix(b"openssh-key-v1\0")?;
    // The cipher, the key derivation and its options come first, and then the number of keys.
    let header: usize = fields(rest).take(3).map(|field| 4 + field.len()).sum();
    fields(rest.get(header + 4..)?).next().map(<[u8]>::to_vec)
}
