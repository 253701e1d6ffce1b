//! Long names of functions, made to fit.

/// Empties the outermost brackets that follow a name. `None` if they do not close.
fn emptied(name: &str, [open, close]: [char; 2]) -> Option<String> {
    let (mut short, mut inside, mut depth, mut previous) = (String::new(), 0, 0, ' ');
    for letter in name.chars() {
        let follows_name = previous.is_alphanumeric() || "_)>]".contains(previous);
        let is_operator = open == '<' && (short.ends_with("operator") || previous == '>');
        if depth > 0 {
            depth += i32::from(letter == open) - i32::from(letter == close && previous != '-');
            inside += 1;
            if depth == 0 {
                short += if inside > 1 { "..." } else { "" };
                short.push(close);
            }
        } else {
            if letter == open && follows_name && !is_operator {
                (depth, inside) = (1, 0);
            }
            short.push(letter);
        }
        previous = letter;
    }
    (depth == 0).then_some(short)
}

/// As in `std::sort<...>(It<...>, It<...>)`.
pub fn without_template_arguments(name: &str) -> String {
    emptied(name, ['<', '>']).unwrap_or(name.into())
}

/// A function's name in at most `most` characters. It loses its template arguments, then its
/// parameters, and then its outer scopes, since the last word says most.
pub fn function_name(name: &str, most: usize) -> String {
    let fits = |name: &str| name.chars().count() <= most;
    if fits(name) {
        return name.into();
    }
    // An OpenMP region has a place and a function, and needs both, so it may come out longer.
    if let Some((region, function)) = name.split_once(" in ").filter(|_| name.starts_with("!$omp "))
    {
        return format!("{region} in {}", function_name(function, most * 2 / 3));
    }
    let plain = without_template_arguments(name);
    if fits(&plain) {
        return plain;
    }
    let bare = emptied(&plain, ['(', ')']).unwrap_or(plain);
    if fits(&bare) {
        return bare;
    }
    let scopes = bare.match_indices("::");
    let inner = scopes.map(|(at, _)| format!("...{}", &bare[at..])).find(|inner| fits(inner));
    inner.unwrap_or_else(|| {
        let (letters, half) = (Vec::from_iter(bare.chars()), most.saturating_sub(3) / 2);
        let [head, tail] = [&letters[..half], &letters[letters.len() - half..]];
        format!("{}...{}", String::from_iter(head), String::from_iter(tail))
    })
}

#[test]
fn a_long_name_keeps_its_last_word() {
    let long = "std::vector<double, std::allocator<double> >";
    for (name, short) in [
        ("f<int>(int)".into(), "f<int>(int)"),
        (
            format!("!$omp parallel @a.cc:1009 in step({long})"),
            "!$omp parallel @a.cc:1009 in step(std::vector<...>)",
        ),
        (format!("solve({long}&)"), "solve(std::vector<...>&)"),
        (
            format!("Grid<{long} >::operator()({long}&, int) const"),
            "Grid<...>::operator()(...) const",
        ),
        (format!("(anonymous namespace)::step({long}&)"), "(anonymous namespace)::step(...)"),
        (
            format!("void Kokkos::Impl::ParallelFor<{long} >::execute()"),
            "...::ParallelFor<...>::execute()",
        ),
        (format!("f<{}", "ä".repeat(40)), &format!("f<{}...{}", "ä".repeat(13), "ä".repeat(15))),
    ] {
        assert_eq!(function_name(&name, 34), short);
    }
}
