//! Files that users name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::units::Bytes;

/// Opens a file, or stdin for `-`. UTF-16 comes out as UTF-8, and a byte order mark is left out.
pub fn open_text(path: &Path) -> io::Result<impl Read + use<>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source))
}

/// Appends what [`open_text`] gives, unless `bytes` would pass the limit. That also ends the reading of `/dev/zero`.
pub fn append_text(path: &Path, limit: Bytes, bytes: &mut Vec<u8>) -> io::Result<()> {
    open_text(path)?.take((limit.0 + 1).saturating_sub(bytes.len() as u64)).read_to_end(bytes)?;
    if bytes.len() as u64 > limit.0 {
        Err(io::Error::other(format!("larger than the limit of {limit}")))
    } else {
        Ok(())
    }
}

/// Puts a path in front of an error about it.
pub fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
