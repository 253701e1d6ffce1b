//! Columns that do not hold what their names say. They are those that a step's notes leave out.

use perfrig_machine::MIB;

use super::chart::Curve;

/// Slurm writes the GPU columns as zeros where there is no GPU. Its sysfs plugin puts bytes into
/// `Packets*`, which shows in packets of less than a byte.
pub fn mend_slurms_columns(curves: &mut Vec<Curve>) {
    curves.retain(|curve| {
        !(curve.column.name.starts_with("GPU") && curve.bins.is_zero() == Some(true))
    });
    let is =
        |curve: &Curve, part: &str| curve.series == "Network" && curve.column.name.contains(part);
    let sum = |part| {
        curves
            .iter()
            .filter(|curve| is(curve, part))
            .map(|curve| curve.bins.integral())
            .sum::<f64>()
    };
    if sum("MB") * MIB < sum("Packets") {
        curves.retain(|curve| !is(curve, "MB"));
        for curve in curves.iter_mut().filter(|curve| is(curve, "Packets")) {
            // After a reading that failed, that plugin's next row repeats all earlier ones.
            curve.has_fallen |= curve.has_gap;
            let column = &mut curve.column;
            (column.name, column.unit) = (column.name.replace("Packets", "") + "MB", "B".into());
        }
    }
}

/// Gives a sentence for each that it removes.
pub fn remove_invalid(curves: &mut Vec<Curve>) -> Vec<String> {
    let flaw = |curve: &Curve| match curve.series == "Energy" && curve.bins.is_zero() == Some(true)
    {
        _ if curve.has_fallen => Some("a counter fell"),
        true => Some("its sensor gave no reading above 0"),
        false => None,
    };
    let said = curves
        .iter()
        .filter_map(|it| Some(format!("There is no chart '{}': {}.", it.title(), flaw(it)?)));
    let said = said.collect();
    curves.retain(|curve| flaw(curve).is_none());
    said
}
