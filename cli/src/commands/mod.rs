pub mod doctor;
pub mod plugins;
pub mod report;
pub mod run;
