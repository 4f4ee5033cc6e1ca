//! What the controller and its agents say to each other.

pub mod exec;
pub mod frame;
pub mod launch;
pub mod measure;
pub mod shared;
