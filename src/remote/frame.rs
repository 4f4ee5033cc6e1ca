//! The byte stream between the controller and an agent: a greeting line, and then frames.
//!
//! A frame is a kind, a length, a checksum and the payload. The checksum keeps stray bytes from being taken for a
//! measurement.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// The largest payload. A longer one is refused from its header alone.
pub const MAX_FRAME: usize = 16 << 20;

/// Each end sends a heartbeat this often.
pub const HEARTBEAT_EVERY: Duration = Duration::from_secs(1);

/// An agent's first line is this word and its `VERSION`. Whatever comes before is the shell's.
pub const GREETING: &str = "shakedown-agent";

/// Messages do not describe themselves, so both ends must be of the same release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// No UTF-8 text starts with these.
const DATA: [u8; 2] = [0xf5, b'D'];
const HEARTBEAT: [u8; 2] = [0xf5, b'H'];
const HEADER: usize = 10;

#[derive(Debug, PartialEq)]
pub enum Frame {
    Data(Vec<u8>),
    /// Says how long a silence means that the sender is gone.
    Heartbeat(Duration),
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum FrameError {
    #[error("bytes that are not a frame")]
    Garbage,
    #[error("a frame of {0} bytes, where the limit is {MAX_FRAME}")]
    TooLong(usize),
}

/// The payload for a message.
pub fn encode(message: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(message).expect("messages hold only what postcard can write")
}

pub fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, postcard::Error> {
    match postcard::take_from_bytes(payload)? {
        (message, []) => Ok(message),
        _ => Err(postcard::Error::DeserializeBadEncoding),
    }
}

pub fn data(payload: &[u8]) -> Vec<u8> {
    framed(DATA, payload)
}

pub fn heartbeat(patience: Duration) -> Vec<u8> {
    framed(HEARTBEAT, &encode(&patience))
}

fn framed(kind: [u8; 2], payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap_or(u32::MAX);
    [&kind[..], &length.to_le_bytes(), &checksum(payload), payload].concat()
}

fn checksum(payload: &[u8]) -> [u8; 4] {
    let [a, b, c, d, ..] = *blake3::hash(payload).as_bytes();
    [a, b, c, d]
}

/// Cuts a byte stream into frames. After an error the stream is beyond repair.
#[derive(Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Decoder {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.buffer.extend_from_slice(bytes);
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame>, FrameError> {
        let rest = &self.buffer[self.consumed..];
        if rest.first_chunk().is_some_and(|kind| ![DATA, HEARTBEAT].contains(kind)) {
            return Err(FrameError::Garbage);
        }
        let Some((&[_, _, a, b, c, d, ref sum @ ..], body)) = rest.split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        if length > MAX_FRAME {
            return Err(FrameError::TooLong(length));
        }
        let Some(payload) = body.get(..length) else { return Ok(None) };
        if checksum(payload) != *sum {
            return Err(FrameError::Garbage);
        }
        self.consumed += HEADER + length;
        if rest.starts_with(&DATA) {
            return Ok(Some(Frame::Data(payload.to_vec())));
        }
        decode(payload).map(|patience| Some(Frame::Heartbeat(patience))).map_err(|_| FrameError::Garbage)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames_of(bytes: &[u8], piece: usize) -> Result<Vec<Frame>, FrameError> {
        let (mut decoder, mut frames) = (Decoder::default(), Vec::new());
        for piece in bytes.chunks(piece) {
            decoder.push(piece);
            while let Some(frame) = decoder.next_frame()? {
                frames.push(frame);
            }
        }
        Ok(frames)
    }

    #[test]
    fn frames_survive_any_split() {
        let patience = Duration::from_secs(30);
        let bytes = [data(b"one"), heartbeat(patience), data(b"")].concat();
        for piece in 1..=bytes.len() {
            let expected = vec![Frame::Data(b"one".to_vec()), Frame::Heartbeat(patience), Frame::Data(Vec::new())];
            assert_eq!(frames_of(&bytes, piece), Ok(expected));
        }
    }

    #[test]
    fn a_flipped_bit_never_yields_a_frame() {
        let bytes = data(b"197.0 Gb/s");
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(frames_of(&damaged, 64).unwrap_or_default(), [], "bit {bit}");
        }
    }

    #[test]
    fn text_and_enormous_frames_are_refused_at_once() {
        assert_eq!(frames_of(b"hi", 64), Err(FrameError::Garbage));
        assert_eq!(frames_of(b"\xf5D\xff\xff\xff\x7f\0\0\0\0", 64), Err(FrameError::TooLong(0x7fff_ffff)));
    }

    #[test]
    fn a_message_with_bytes_left_over_is_refused() {
        assert_eq!(decode(&encode(&(7u8, "x"))), Ok((7u8, "x".to_owned())));
        assert!(decode::<u8>(&encode(&(7u8, "x"))).is_err());
    }
}
