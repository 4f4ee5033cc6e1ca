//! One question to the kernel over netlink, and its one answer.

use std::io;
use std::time::Duration;

use netlink_packet_core::{
    DefaultMessage, DefaultNla, Emitable, NLA_F_NESTED, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload, NlasIterator,
};
use netlink_sys::{Socket, SocketAddr, protocols};
use rustix::net::sockopt::{Timeout, set_socket_timeout};

/// The kernel answers while it takes the question, so this only passes if it has nothing to say.
const LONGEST_WAIT: Duration = Duration::from_secs(2);
/// From linux/genetlink.h.
const CONTROL_FAMILY: u16 = 0x10;
const GET_FAMILY: u8 = 3;
const FAMILY_ID: u16 = 1;
const FAMILY_NAME: u16 = 2;

pub struct Netlink(Socket);

impl Netlink {
    /// For one of `netlink_sys::protocols`.
    pub fn open(protocol: isize) -> io::Result<Self> {
        let socket = Socket::new(protocol)?;
        socket.connect(&SocketAddr::new(0, 0))?;
        set_socket_timeout(&socket, Timeout::Recv, Some(LONGEST_WAIT))?;
        Ok(Self(socket))
    }

    /// `header` is the fixed part that messages of this kind begin with. The answer has one of the same length.
    pub fn ask(&self, kind: u16, header: &[u8], attributes: &[Attribute]) -> io::Result<Attributes> {
        let mut request = NetlinkMessage::from(DefaultMessage::new(kind, [header, &encode(attributes)?].concat()));
        request.header.flags = NLM_F_REQUEST;
        let mut bytes = Vec::new();
        request.emit(&mut bytes).map_err(io::Error::other)?;
        self.0.send(&bytes, 0)?;
        let (bytes, _) = self.0.recv_from_full()?;
        match NetlinkMessage::<DefaultMessage>::deserialize(bytes).map_err(io::Error::other)?.payload {
            NetlinkPayload::InnerMessage(answer) => {
                Ok(Attributes(answer.payload().get(header.len()..).unwrap_or_default().to_vec()))
            }
            NetlinkPayload::Error(refusal) => Err(refusal.to_io()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// A family of generic netlink, such as `ethtool`.
pub struct Family {
    netlink: Netlink,
    id: u16,
}

impl Family {
    pub fn open(name: &str) -> io::Result<Self> {
        let control = Self { netlink: Netlink::open(protocols::NETLINK_GENERIC)?, id: CONTROL_FAMILY };
        let found = control.ask(GET_FAMILY, &[Attribute::text(FAMILY_NAME, name)])?;
        Ok(Self { id: found.number(FAMILY_ID).ok_or(io::ErrorKind::InvalidData)? as u16, ..control })
    }

    pub fn ask(&self, command: u8, attributes: &[Attribute]) -> io::Result<Attributes> {
        const VERSION: u8 = 1;
        self.netlink.ask(self.id, &[command, VERSION, 0, 0], attributes)
    }
}

/// A part of a question.
pub struct Attribute(DefaultNla);

impl Attribute {
    pub fn bytes(kind: u16, value: &[u8]) -> Self {
        Self(DefaultNla::new(kind, value.to_vec()))
    }

    pub fn text(kind: u16, text: &str) -> Self {
        Self::bytes(kind, &[text.as_bytes(), &[0]].concat())
    }

    pub fn nested(kind: u16, inner: &[Self]) -> io::Result<Self> {
        Ok(Self::bytes(kind | NLA_F_NESTED, &encode(inner)?))
    }
}

fn encode(attributes: &[Attribute]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for Attribute(attribute) in attributes {
        netlink_packet_core::Nla::emit(attribute, &mut bytes).map_err(io::Error::other)?;
    }
    Ok(bytes)
}

/// The parts of an answer. One that is missing or malformed reads as absent.
#[derive(Default)]
pub struct Attributes(Vec<u8>);

impl Attributes {
    /// The value of each attribute of this kind.
    pub fn all(&self, kind: u16) -> impl Iterator<Item = &[u8]> {
        let all = NlasIterator::new(&self.0).into_iter().flatten();
        all.filter(move |attribute| attribute.kind_bare() == kind).map(|attribute| attribute.value())
    }

    pub fn nested(&self, kind: u16) -> Self {
        Self(self.all(kind).next().unwrap_or_default().to_vec())
    }

    /// An unsigned number of any width.
    pub fn number(&self, kind: u16) -> Option<u64> {
        match *self.all(kind).next()? {
            [only] => Some(only.into()),
            [a, b] => Some(u16::from_ne_bytes([a, b]).into()),
            [a, b, c, d] => Some(u32::from_ne_bytes([a, b, c, d]).into()),
            ref wide => wide.try_into().ok().map(u64::from_ne_bytes),
        }
    }

    /// As the kernel would answer.
    #[cfg(test)]
    pub fn of(attributes: &[Attribute]) -> Self {
        Self(encode(attributes).unwrap())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernel_names_a_family_and_refuses_an_unknown_one() {
        assert_eq!(Family::open("nlctrl").unwrap().id, CONTROL_FAMILY);
        assert_eq!(Family::open("no-such-family").err().map(|error| error.kind()), Some(io::ErrorKind::NotFound));
    }
}
