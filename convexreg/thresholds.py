"""The sizes at which one method gives way to another. They choose a route, and never change an answer.

Each is read when it is used, so a test can shrink them all and reach every regime on small data.
"""

# Which solver starts
CLASSROOM_ROWS = 200  # up to here an estimator sends its formulation to OSQP, which takes some milliseconds
TEXTBOOK_ROWS = 1000  # the same for cr.solve: up to here OSQP takes about a second, on a dense kernel too
WARM_COLUMNS = 60  # with more, the polish pivots too often to be run straight from a warm start
WARM_ROWS = 20_000  # and with more rows, each of its pivots is too slow
SCREENING_ROWS = 2000  # below this, a solve on a sample and one on a band cost more than one on all rows
MAX_DENSE_ROWS = 8000  # the interior point method on all of K takes a minute here
MAX_RANK = 700  # a longer factor of K saves the interior point method nothing

# A problem as it was written
WIDEST_BAND = 16  # a variable in more rows than this is a coefficient, and a wider band costs more than sparse factors
BORDER_FILL = 20  # the most by which storing the coefficients' columns densely may multiply the nonzeros
MAX_PARAMETER_ENTRIES = 2000  # with more, compiling a sweep once for all values is slower than once for each

# How the rows enter
QUICK_FEATURES = 600  # an explicit feature map this long is quicker than its kernel matrix
MAX_FEATURES = 2500  # and one this long is worth trying when the kernel matrix has lost too many digits
MAX_WIDE_SPARSE = 5_000_000  # entries up to which sparse rows, fewer than their columns, are made dense
SMALL_SPARSE = 100_000  # entries up to which any sparse matrix is quicker as a dense one
DENSE_CURVES = 4_000_000  # entries up to which the block-diagonal matrix of several curves is kept dense
MANY_SPARSE_COLUMNS = 1500  # from here sparse data are fitted by products alone, and a factor holds only some columns
MANY_COLUMNS = 100  # from here a lasso is quicker on a working set of columns than on a factor of them all
TALL = 500  # rows for each column, from which a path too is quicker on the factor
MAX_LASSO_ROWS = 1500  # the most coefficients whose L1 penalty is stated as dense rows when the lasso's dual fails

# Kernel values
FEW_ROWS = 200  # up to here all of Kβ costs less than finding what changed, and a new factor less than an update
SMALL_KERNEL = 40_000  # entries of K up to which NumPy alone is as quick as tiles, threads or compiled loops
FEW_COLUMNS = 24  # up to here, distances come faster from differences than from a matrix product
SYMMETRIC_FROM = 257  # nonzero weights, from which using each kernel value twice saves time
BLOCK = 512  # rows of one SMO block; its float32 matrix fits a core's own cache
WHOLE_COMPUTED = 1024  # rows up to which SMO does best on the whole matrix, and not on blocks of it
WHOLE_STORED = 6000  # the same for a stored matrix, where gathering a block costs a cache miss for each entry
STORED_ROWS = 2500  # up to here a grid's fits are quicker on a matrix in memory, with the compiled polish
NEAR_ROWS = 800  # rows, besides the free ones, that a left-out fit solves before it looks at the others

# Products and factors
SMALL_QR = 5_000  # entries up to which one QR factorisation is quicker than a Gram matrix and its check
FEW_NONZEROS = 5_000  # up to here SciPy's sparse product is quicker than loading Numba's
LARGE_MATRIX = 500_000  # entries from which a pass over a matrix is shared between threads
WORTH_THREADS = 3e7  # floating-point operations; below this, waking a thread costs more than it saves
THREAD_ROWS = 250  # a fit to fewer rows is mostly Python, so threads that each run one only wait for each other
