"""Errors that are the code's own, whatever input it gets."""

from lrcheck.usercode import bytecode
from lrcheck.usercode.routines import Routine
from lrcheck.usercode.source import is_users_class, place_of_error


def is_a_slip(routine: Routine, error: BaseException) -> bool:
    """A name that nothing defines, or a call of the author's own function with the wrong arguments."""
    program = routine.program
    if program is None or place_of_error(error) is None or routine.is_loop:
        return False
    if isinstance(error, UnboundLocalError):
        return True
    if isinstance(error, NameError):
        return error.name not in program.bound_names and "*" not in program.bound_names
    if isinstance(error, AttributeError) and is_users_class(type(error.obj)) and not program.importer.absent:
        codes = (bytecode.plain_function(member) for base in type(error.obj).__mro__ for member in vars(base).values())
        stored = {name for each in codes if each for name in bytecode.operands(each.__code__, "STORE_ATTR")}
        return error.name not in stored | program.stored_attributes and "setattr" not in routine.names
    if isinstance(error, TypeError):
        own = {code.co_qualname for code in routine.reach[1:]}
        uses_a_builtin_as_a_value = "builtin_function_or_method" in str(error) and "*" not in program.bound_names
        lacks_an_argument = "() missing " in str(error) and not routine.called_parameters
        return (
            str(error).partition("() ")[0] in own
            or (lacks_an_argument and not routine.uses_an_absent_package)
            or uses_a_builtin_as_a_value
        )
    return False


def is_a_mismatch_of_shapes(error: BaseException) -> bool:
    """NumPy has no class for it, so its words must tell."""
    return isinstance(error, ValueError) and any(
        words in str(error) for words in ("not aligned", "mismatch in its core")
    )
