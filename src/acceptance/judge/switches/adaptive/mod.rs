//! What the switches' data counters say of the routing, and of the cables when the routing is adaptive.

mod lag;
mod load;
mod spread;
#[cfg(test)]
mod tests;

pub use lag::Lags;
pub use load::Load;
