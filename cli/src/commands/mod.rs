pub mod doctor;
pub mod filter;
pub mod instrument;
pub mod plugins;
pub mod profile;
pub mod report;
pub mod run;
pub mod score;
