/** The ref that holds a worktree's own stash. Each worktree has its own refs under `refs/worktree/`. */
export const ownStashRef = "refs/worktree/stash";

/** A file of this name in a worktree's git directory makes the wrapper refuse new branches and tags. */
export const noBranchesMarker = "pi-lanes-no-branches";

/**
 * A `git` program that gives one worktree its own stash. Git has one `refs/stash` for all worktrees, and no setting
 * changes that. The script also keeps a snapshot of the user's uncommitted files off branches and tags.
 */
export const gitWrapperScript = `#!/bin/sh
# Pi Lanes puts this script first on the PATH of the commands in one worktree, to give that worktree its own stash.

bin=\${0%/*}

fail() {
  printf 'fatal: %s\\n' "$1" >&2
  exit 128
}

# Takes this folder off PATH, so that "git" below means the real program.
rest=$PATH: PATH=
while [ -n "$rest" ]; do
  folder=\${rest%%:*} rest=\${rest#*:}
  [ "$folder" -ef "$bin" ] || PATH=$PATH:$folder
done
PATH=\${PATH#:}

# Git puts the folder of its own programs first on the PATH of hooks, aliases and its own steps, such as --autostash.
# That folder holds the real git, so this folder takes its place, with a link to each of the other programs.
if [ ! -e "$bin/.programs" ]; then
  [ "$GIT_EXEC_PATH" -ef "$bin" ] && unset GIT_EXEC_PATH
  programs=$(git --exec-path) || exit
  # An update of git has moved its programs.
  [ -L "$bin/.programs" ] && find "$bin" -type l -exec rm -f {} +
  # Some names are taken: "git" always is, and others are when two commands do this at once.
  ln -s "$programs"/* "$bin" 2>/dev/null
  rm -f "$bin/git-stash"
  ln -sn "$programs" "$bin/.programs" 2>/dev/null
fi
[ -e "$bin/.programs" ] && export GIT_EXEC_PATH="$bin"

has_no_branches=
[ -e "$bin/../${noBranchesMarker}" ] && has_no_branches=1

case $has_no_branches,$* in
  *stash* | 1,*checkout* | 1,*switch* | 1,*branch* | 1,*tag* | 1,*worktree*) ;;
  *) exec git "$@" ;;
esac

# Moves the options before the command into numbered variables. Only the names of those variables reach eval.
options= count=0 is_value=
while [ $# -gt 0 ]; do
  case $is_value,$1 in
    ,-C | ,-c | ,--git-dir | ,--work-tree | ,--namespace | ,--config-env | ,--attr-source | ,--super-prefix) is_value=1 ;;
    1,* | ,-*) is_value= ;;
    *) break ;;
  esac
  count=$((count + 1))
  eval 'option'$count'=$1'
  options=$options' "$option'$count'"'
  shift
done

run_git() { eval 'git'"$options"' "$@"'; }
become_git() { eval 'exec git'"$options"' "$@"'; }

# The arguments of these commands are text, in which "stash" is only a word.
case $1 in commit | grep | config) become_git "$@" ;; esac

git_directory=$(run_git rev-parse --absolute-git-dir 2>/dev/null) || become_git "$@"
common=$(run_git rev-parse --path-format=absolute --git-common-dir) || exit
[ "$common" -ef "$bin/../../.." ] || become_git "$@"

# Tests whether the command would make a branch or a tag, which the user might then push.
makes_a_ref() {
  case $1,$2 in stash,branch) return 0 ;; esac
  command=$1 subcommand=$2 has_name= option=
  shift
  for word do
    case $option in --sort | --format) option= && continue ;; esac
    option=$word
    case $command,$word in
      *,--) break ;;
      checkout,--orphan*) return 0 ;;
      checkout,--* | switch,--*) case $word in --create* | --force-create*) return 0 ;; esac ;;
      checkout,-*[bB]* | switch,-*[cC]*) return 0 ;;
      worktree,-d | worktree,--detach | tag,-n* | tag,-v | branch,-[ar]* | branch,-[Du]) return 1 ;;
      *,-[dl] | *,--delete | *,--list | *,--*contains* | *,--*merged* | *,--points-at* | *,--all | *,--remotes) return 1 ;;
      branch,[!-]* | tag,[!-]*) has_name=1 ;;
    esac
  done
  [ -n "$has_name" ] || [ "$command,$subcommand" = worktree,add ]
}

[ -n "$has_no_branches" ] && makes_a_ref "$@" &&
  fail "This worktree may hold files that the user has not committed, and a branch or tag could publish them. Keep working and committing on the detached HEAD. Pi Lanes collects your work from there."

# Tests whether the plain word "stash" can be a revision here. It may also be a file, a branch or the value of an option.
is_plain_name_a_revision() {
  case $command in
    show | diff | diff-tree | log | reflog | rev-parse | rev-list | ls-tree | cat-file | read-tree) ;;
    checkout | restore | reset | merge | cherry-pick) ;;
    *) return 1 ;;
  esac
  case $previous in -b | -B | -S | -G | --grep | --author | --orphan) return 1 ;; esac
  [ ! -e stash ] && ! run_git show-ref --quiet --verify refs/heads/stash
}

# Sets "renamed" to a revision in which the worktree's own stash replaces the shared one.
rename() {
  renamed=$1
  case $1 in
    refs/stash | refs/stash[@^~:]*) renamed=${ownStashRef}\${1#refs/stash} ;;
    stash@[{]*) renamed=${ownStashRef}\${1#stash} ;;
    stash | stash[~^:]*) is_plain_name_a_revision && renamed=${ownStashRef}\${1#stash} ;;
  esac
}

if [ "$1" != stash ]; then
  command=$1 previous= are_paths=
  for word do
    shift
    case $previous in --) are_paths=1 ;; esac
    renamed=$word
    [ -n "$are_paths" ] || [ "$previous" = -m ] || [ "$previous" = --message ] || case $word in
      --source=*) rename "\${word#*=}"; renamed=--source=$renamed ;;
      *...*) rename "\${word%%...*}"; left=$renamed; rename "\${word#*...}"; renamed=$left...$renamed ;;
      *..*) rename "\${word%%..*}"; left=$renamed; rename "\${word#*..}"; renamed=$left..$renamed ;;
      *) rename "$word" ;;
    esac
    set -- "$@" "$renamed"
    previous=$word
  done
  become_git "$@"
fi

[ "$git_directory" -ef "$bin/.." ] ||
  fail "This folder is not your worktree, and its stash belongs to someone else. Run git stash in your own worktree."

top=$(run_git rev-parse --show-toplevel) || exit
index=$(run_git rev-parse --path-format=absolute --git-path index) || exit
format=$(run_git rev-parse --show-object-format) || exit
if branch=$(run_git symbolic-ref --quiet HEAD); then head="ref: $branch"; else head=$(run_git rev-parse HEAD) || exit; fi

# The command runs in a temporary git directory. It shares the worktree's objects, index and settings, but its
# refs/stash is the worktree's ${ownStashRef}. It lacks many refs, so git must never collect garbage from it.
view=$(mktemp -d "$git_directory/stash-view.XXXXXX") || exit
trap 'rm -rf "$view"' EXIT
trap 'exit 130' HUP INT TERM
(
  set -e
  run_git for-each-ref --format='%(objectname) %(refname)' refs/heads refs/tags >"$view/packed-refs"
  cd "$view"
  mkdir -p info logs ../refs/worktree ../logs/refs/worktree
  ln -s ../refs/worktree refs
  ln -s ../../logs/refs/worktree logs/refs
  ln -s "$common/info/exclude" "$common/info/attributes" ../../info/sparse-checkout info
  for shared in "$common/objects" "$common/shallow" ../git-crypt "$common/git-crypt" ../modules ../sharedindex.*; do
    if [ -e "$shared" ] && [ ! -e "\${shared##*/}" ]; then ln -s "$shared" .; fi
  done
  printf '%s\\n' "$head" >HEAD
  cat >config <<END
[lfs]
storage = ../../../lfs
[include]
path = ../../../config
path = ../config.worktree
[core]
repositoryFormatVersion = 1
logAllRefUpdates = false
splitIndex = false
fsmonitor = false
[extensions]
objectFormat = $format
preciousObjects = true
[gc]
auto = 0
[maintenance]
auto = false
END
)
[ $? = 0 ] || fail "Pi Lanes could not prepare this worktree's stash."

run_in_view() (
  unset GIT_COMMON_DIR
  [ "$GIT_EXEC_PATH" = "$bin" ] && GIT_EXEC_PATH=$bin/.programs
  export GIT_INDEX_FILE="$index"
  become_git --git-dir="$view" --work-tree="$top" "$@"
)

# A new branch must be made in the real repository.
if [ "$2" = branch ] && [ $# -ge 3 ]; then
  entry=\${4:-0}
  case $entry in *[!0-9]* | ???????*) ;; *) entry="stash@{$entry}" ;; esac
  commit=$(run_in_view rev-parse --quiet --verify "$entry") || fail "There is no stash entry $entry."
  run_git stash branch "$3" "$commit" || exit
  case $entry in *stash@[{]*) run_in_view stash drop "$entry" ;; esac
else
  run_in_view "$@"
fi
`;
