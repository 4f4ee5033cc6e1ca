//! A quantity is refused, or it is usable and reads back from its display as the same value.
#![no_main]

use std::fmt::{Debug, Display};
use std::str::FromStr;

use libfuzzer_sys::fuzz_target;
use shakedown::internals::units::{Bytes, LinkSpec, Mtu, PcieLink, Percent, RateMark, Span, UnitError};

fuzz_target!(|text: &str| {
    if let Some(RateMark::Rate(rate)) = read(text) {
        assert!(rate.gbps().0.is_normal(), "anything would pass, or nothing could: {rate:?}");
    }
    if let Some(share) = read::<Percent>(text) {
        assert!(share.fraction() > 0.0 && share.fraction() <= 1.0);
    }
    if let Some(size) = read::<Bytes>(text) {
        assert_ne!(size.0, u64::MAX, "the size was cut to fit");
    }
    if let Some(mtu) = read::<Mtu>(text) {
        assert_eq!(Mtu::from_code(mtu.code()), Some(mtu));
    }
    if let Some(pcie) = read::<PcieLink>(text) {
        assert_eq!(PcieLink::from_gigatransfers(pcie.gigatransfers(), pcie.lanes()), Some(pcie));
    }
    read::<Span>(text);
    // Links are matched against every spelling, which is slow, and none is long.
    if text.len() < 16 {
        read::<LinkSpec>(text);
    }
});

fn read<T: FromStr<Err = UnitError> + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().as_ref(), Ok(&value), "shown as {value}");
    assert_eq!(format!(" {text}\r\n").parse().as_ref(), Ok(&value), "blanks around it must change nothing");
    Some(value)
}
