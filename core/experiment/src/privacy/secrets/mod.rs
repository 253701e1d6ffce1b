//! Finds passwords and tokens by the names that announce them, and by their forms.

mod names;
mod text;

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use self::names::{hint, is_among, password_option};
use self::text::{Text, is_name_byte, password_of_user};

/// What is shown in a secret's place.
pub const MASK: &str = "***";
/// Options that take a name and its value as two arguments.
const NAME_THEN_VALUE: &str = "-env -genv --env --genv -mca --mca -gmca --gmca --setenv set";
/// A shorter secret cannot be told from an ordinary word in a sentence.
const SHORTEST_KNOWN: usize = 4;

fn is_name(word: &[u8]) -> bool {
    !word.is_empty() && word.iter().all(is_name_byte)
}

/// Where the secret begins in `word`, if it takes all the rest. `earlier` are the words before.
fn secret_tail(earlier: &[&[u8]], word: &[u8]) -> Option<usize> {
    let is_flag = word.starts_with(b"--") || word.len() == 2 && word.starts_with(b"-");
    let announced = match earlier {
        [.., b"-u" | b"--user" | b"--proxy-user"] => return password_of_user(word),
        [.., flag] if flag.starts_with(b"-") && is_name(flag) => hint(flag).filter(|_| !is_flag),
        [.., flag, name] if is_among(NAME_THEN_VALUE, &String::from_utf8_lossy(flag)) => {
            hint(name).filter(|_| is_name(name))
        }
        _ => None,
    };
    if announced.is_some_and(|hint| hint.covers(word)) {
        return Some(0);
    }
    // As `NAME=value`, `--name=value` and `--env=NAME=value`.
    let mut start = 0;
    for name in word.split(|byte| *byte == b'=').take(2).take_while(|name| is_name(name)) {
        start += name.len() + 1;
        if hint(name).is_some_and(|hint| word.get(start..).is_some_and(|value| hint.covers(value)))
        {
            return Some(start);
        }
    }
    None
}

/// For each word, where its secrets are.
fn find(words: &[&[u8]]) -> Vec<Vec<Range<usize>>> {
    let (mut option, mut is_awaited) = (None::<&[u8]>, false);
    let in_word = |(at, word): (usize, &&[u8])| {
        let earlier = &words[..at];
        // As `-c`, `-lc` and `--wrap`.
        let is_script = earlier.last().is_some_and(|flag| {
            matches!(**flag, [b'-', b'a'..=b'z', .., b'c'] | [b'-', b'c']) || *flag == b"--wrap"
        });
        let given = option.take_if(|flag| word.starts_with(flag)).map(<[u8]>::len);
        let is_password = std::mem::replace(&mut is_awaited, given == Some(word.len()));
        option = password_option(word).or(option);
        let start = match given {
            _ if is_password && !word.starts_with(b"-") => Some(0),
            Some(length) if !is_awaited => Some(length),
            _ if is_script && word.contains(&b' ') => None,
            _ => secret_tail(earlier, word),
        };
        match start {
            Some(start) => std::iter::once(start..word.len()).collect(),
            None => Text { bytes: word, is_script }.secrets(),
        }
    };
    words.iter().enumerate().map(in_word).collect()
}

fn bytes_of<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> Vec<&'a [u8]> {
    words.into_iter().map(OsStr::as_bytes).collect()
}

fn covered(word: &[u8], secrets: Vec<Range<usize>>) -> OsString {
    let (mut shown, mut at) = (Vec::new(), 0);
    for secret in secrets {
        shown.extend([&word[at..secret.start], MASK.as_bytes()].concat());
        at = secret.end;
    }
    shown.extend(&word[at..]);
    OsString::from_vec(shown)
}

/// A program and its arguments, as others may see them.
pub fn mask_command<'a, T: From<OsString>>(words: impl IntoIterator<Item = &'a OsStr>) -> Vec<T> {
    let words = bytes_of(words);
    words.iter().zip(find(&words)).map(|(word, secrets)| covered(word, secrets).into()).collect()
}

/// The words that [`mask_command`] would hide.
pub fn secrets_in<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> Vec<String> {
    let words = bytes_of(words);
    let of_word = |(word, secrets): (&&[u8], Vec<Range<usize>>)| -> Vec<String> {
        secrets.into_iter().map(|range| String::from_utf8_lossy(&word[range]).into()).collect()
    };
    words.iter().zip(find(&words)).flat_map(of_word).collect()
}

pub fn has_secret<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> bool {
    !secrets_in(words).is_empty()
}

/// The value of a variable or an option, as others may see it.
pub fn mask_value(name: &str, value: &OsStr) -> OsString {
    match hint(name.as_bytes()).is_some_and(|hint| hint.covers(value.as_bytes())) {
        true => MASK.into(),
        false => mask_command([value]).remove(0),
    }
}

/// Lines for a shell, as others may see them.
pub fn mask_script(script: &str) -> String {
    let text = Text { bytes: script.as_bytes(), is_script: true };
    covered(text.bytes, text.secrets()).to_string_lossy().into()
}

/// Hides `known` secrets where a sentence has them as words of their own.
pub fn mask_known(sentence: &mut String, known: &[String]) {
    for secret in known.iter().filter(|secret| secret.len() >= SHORTEST_KNOWN) {
        let stands_alone = |at: &usize| {
            !sentence[..*at].ends_with(char::is_alphanumeric)
                && !sentence[at + secret.len()..].starts_with(char::is_alphanumeric)
        };
        let places = sentence.match_indices(secret).map(|(at, _)| at).filter(stands_alone);
        for at in places.collect::<Vec<_>>().into_iter().rev() {
            sentence.replace_range(at..at + secret.len(), MASK);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    /// Words are separated by `¦`.
    fn masked(line: &str) -> String {
        let words: Vec<OsString> = mask_command(line.split('¦').map(OsStr::new));
        words.join(OsStr::new("¦")).into_string().unwrap()
    }

    /// The secrets stand between `«` and `»`.
    #[test]
    fn secrets_are_masked_and_nothing_else() {
        for line in [
            "app¦--password=«a b;c»¦--token¦«hush»¦-v¦--api-key¦«-hush»¦--db.passwd¦«1»",
            "env¦TOKEN=«hush»¦PGPASSWORD=«$hush»¦AWS_SECRET_ACCESS_KEY=«/Hush+1»¦KEY=«hush»¦app",
            "java¦-Djavax.net.ssl.keyStorePassword=«hush»¦--clientSecret¦«hush»",
            "srun¦--export=ALL,HF_TOKEN=«hush»,A=1¦--export=TOKEN=«hush»¦app",
            "mpirun¦-x¦TOKEN=«hush»¦-genv¦API_KEY¦«hush»¦--mca¦db_password¦«hush»¦app",
            "app¦postgres://me:«hu@sh»@db:5432/x¦--url=https://me:«hu/sh»@h/¦me:«hush»@host",
            "app¦redis://:«hush»@h¦https://«hushhushhushhushhushhush»@h/r.git",
            "app¦https://h/x?a=1&access_token=«hush»&b=2¦host=h password=«hush» db=d",
            "app¦Server=h;Pwd=«hush»;Db=d¦{\"user\": \"me\", \"password\": \"«hu sh»\"}",
            "curl¦-H¦Authorization: «Basic hush»¦--header=X-Api-Key: «hush»¦-u¦me:«hush»",
            "sh¦-c¦TOKEN=«hush» app --password '«hu sh»'; app --token=\"«hu sh»\"|wc; A_SECRET=«x»;b",
            "bash¦-lc¦curl -H 'Authorization: «Bearer hush»' -u me:«hush» \"--token=«hu sh»\" h",
            "sh¦-c¦app -d \"{\\\"token\\\": \\\"«hu sh»\\\"}\" --secret \\\n  «hush» x",
            "sh¦-c¦sh -c 'app --password=«hush»'",
            r#"sh¦-c¦app "--token=«hu's"'$h'"\\h»" '--password=«hu'\''sh»' x"#,
            r#"sh¦-c¦app "--set=a,token=«hu\\s"'$h»'"#,
            "python¦-c¦login(password='«hu sh»'); run(['app', '--token', '«hush»'])",
            "sshpass¦-p¦«hush»¦ssh¦-p¦22¦h",
            "mysql¦-u¦me¦-p«hush»¦db",
            "sh¦-c¦mysql -p«hush» db",
            "app¦«ghp_0123456789abcdefABCDEF»¦Bearer «hush»",
            "app¦--join-token¦«hush»¦CACHE_PASS=«hush»¦https://h/?key=«hush0123456789hush»",
            "app¦--use_auth_token¦«hush»¦--openai-key=«hush»¦--creds=«me:hush»¦--token¦«1hush»",
            "env¦PGPASS=«hush»¦DBPWD=«hush»¦API_KEY_TEST=«hush»¦API_TOKENS=«a,b»¦SECRETS=«hush»",
            "app¦--token-value=«hush»¦--acme-key¦«hush0123456789hush»¦--rootpw=«hush»",
            "app¦https://h/x?sig=«hush0123456789hush»&sv=1¦environ['TOKEN'] = '«hush»'",
            "app¦--credentials¦me.json¦--key=tls/a.key¦--ecut-pw¦400.000¦--second-pass¦in¦--sig¦15",
            "app¦--key-value¦a=b¦--input-key¦encoder_layer_12_output¦key=run_2024_03_summary",
            "cmake¦-DUSE_PASSWORD=ON¦--llvm-pass=licm¦--lowpass=steep¦--max-tokens¦many",
            "sh¦-c¦for pass in 1 2; do echo pass: $pass; ./app big.in; done",
            "srun¦-w¦login¦-p¦debug¦python¦-c¦print(sorted(rows, key=len))¦--n-token¦1000000",
            "app¦--max-tokens=5¦--keyframes¦3¦--tokenizer¦bert¦--eos-token¦</s>¦--passes=many",
            "app¦--password-file¦pw.txt¦--token-limit¦many¦--no-password¦in¦--password¦--verbose",
            "sort¦--key=2,3n¦--sort-key¦name¦--pass¦2¦--bypass=cache¦--author¦me¦--key¦./a.pem",
            "env¦PWD=/home/me¦MONKEY=banana¦TOKENIZERS_PARALLELISM=false¦SSH_AUTH_SOCK=s¦app",
            "app¦https://h:8080/a@b¦git@h:r.git¦ssh://git@h/r¦image:1@sha256:ab¦-u¦1000:1000",
            "app¦token¦list¦secret.txt¦Token::next¦hf_model_directory_name¦--use-token¦in",
            "sh¦-c¦TOKEN=$T app --password \"$(cat f)\" --token=${T}; KEY= app",
        ] {
            let parts = line.split(['«', '»']).enumerate();
            let expected: String =
                parts.map(|(at, part)| if at % 2 == 1 { MASK } else { part }).collect();
            assert_eq!(masked(&line.replace(['«', '»'], "")), expected);
            assert_eq!(masked(&expected), expected);
        }
    }

    #[test]
    fn a_known_secret_is_hidden_in_a_sentence() {
        let mut sentence = "'hush' is hushed: hush".to_owned();
        mask_known(&mut sentence, &["hush".into(), "is".into()]);
        assert_eq!(sentence, "'***' is hushed: ***");
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(4000))]

        #[test]
        fn whatever_comes_before_it_a_password_is_masked(
            noise in r#"(token|--key|-u|-c|-p|mysql|Bearer|://|[=:@"'\\ ,;$é¦\n]|x){0,12}"#,
        ) {
            let shown = masked(&format!("{noise}¦--password=hush"));
            prop_assert!(!shown.contains("hush"), "{}", shown);
        }
    }
}
