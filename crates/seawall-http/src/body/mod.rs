//! Bodies: those of requests may have to be sent again, and those of responses outlive their call.

mod one_shot;
mod parking;
mod prefetched;
mod request;
mod response;
mod silence;
mod upload;

pub(crate) use one_shot::{Evidence, OneShot};
pub(crate) use prefetched::Prefetched;
pub use request::RequestBody;
pub(crate) use request::Source;
pub use response::ResponseBody;
pub(crate) use response::{TIMER_SKEW, Watch};
pub(crate) use silence::Silence;
pub(crate) use upload::Upload;
