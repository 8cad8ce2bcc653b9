#include "cmd/top_screen.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "base/error.h"
#include "base/text.h"
#include "format/caption.h"

enum {
	KEY_ESCAPE = 27,
	KEY_RUB_OUT = 127,
	ESCAPE_DELAY_MS = 50,
	FIRST_ROW = 4,
	BAR_WIDTH = 10,
	MODULE_WIDTH = 22,
	MIN_WIDTH_FOR_MODULE = 80,
};

enum colour {
	COLOUR_HOT = 1,
	COLOUR_WARM,
	COLOUR_KERNEL,
	COLOUR_JIT,
};

struct TopScreen {
	TopModel *model;
	SCREEN *terminal;
	FILE *in, *out;
	struct termios original_modes;
	bool is_searching;
	guint first_shown;
	GString *message; /* in place of the keys, until the next is pressed */
};

static FILE *copy_stream(int fd, const char *mode)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	return copy < 0 ? nullptr : fdopen(copy, mode);
}

/* Colour pairs that were never set up draw plainly. */
static void set_up_colours(void)
{
	const char *no_color = g_getenv("NO_COLOR");

	if ((no_color && *no_color) || !has_colors())
		return;
	start_color();
	use_default_colors();
	init_pair(COLOUR_HOT, COLOR_RED, -1);
	init_pair(COLOUR_WARM, COLOR_YELLOW, -1);
	init_pair(COLOUR_KERNEL, COLOR_MAGENTA, -1);
	init_pair(COLOUR_JIT, COLOR_GREEN, -1);
}

TopScreen *top_screen_open(TopModel *model, GError **error)
{
	TopScreen *screen = g_new0(TopScreen, 1);

	screen->model = model;
	screen->message = g_string_new(nullptr);
	tcgetattr(STDIN_FILENO, &screen->original_modes);
	screen->in = copy_stream(STDIN_FILENO, "r");
	screen->out = copy_stream(STDOUT_FILENO, "w");
	if (screen->in && screen->out)
		screen->terminal = newterm(nullptr, screen->out, screen->in);
	if (!screen->terminal || !tigetstr("cup")) {
		top_screen_close(screen);
		(void)fail(error, "cannot draw on a terminal of type '%s'; try TERM=xterm",
		           g_getenv("TERM") ?: "");
		return nullptr;
	}
	cbreak();
	noecho();
	curs_set(0);
	keypad(stdscr, true);
	nodelay(stdscr, true);
	set_escdelay(ESCAPE_DELAY_MS);
	set_up_colours();
	return screen;
}

void top_screen_close(TopScreen *screen)
{
	if (screen->terminal) {
		endwin();
		delscreen(screen->terminal);
	}
	if (screen->in)
		(void)fclose(screen->in);
	if (screen->out)
		(void)fclose(screen->out);
	g_string_free(screen->message, true);
	g_free(screen);
}

void top_screen_restore_modes(const TopScreen *screen)
{
	tcsetattr(fileno(screen->in), TCSANOW, &screen->original_modes);
}

int top_screen_fd(const TopScreen *screen)
{
	return fileno(screen->in);
}

static void save(TopScreen *screen)
{
	g_autoptr(GError) error = nullptr;
	g_autofree char *path = top_model_save(screen->model, &error);

	g_string_assign(screen->message, path ? "Saved " : "");
	text_append_inert(screen->message, path ?: error->message, nullptr);
}

static void edit_search(TopScreen *screen, int key)
{
	GString *search = screen->model->search;

	screen->is_searching = key != '\n' && key != KEY_ESCAPE;
	if (key == KEY_ESCAPE)
		g_string_truncate(search, 0);
	else if (key == KEY_BACKSPACE || key == KEY_RUB_OUT || key == '\b')
		g_string_truncate(search, search->len ? search->len - 1 : 0);
	else if (key >= ' ' && key < KEY_RUB_OUT)
		g_string_append_c(search, (char)key);
	top_model_refresh(screen->model);
}

static int visible_rows(void)
{
	return MAX(LINES - FIRST_ROW - 1, 1);
}

/* How far a key moves the cursor; 0 for the other keys. */
static int movement_of(int key)
{
	switch (key) {
	case KEY_UP:
		return -1;
	case KEY_DOWN:
		return 1;
	case KEY_PPAGE:
		return -visible_rows();
	case KEY_NPAGE:
		return visible_rows();
	case KEY_HOME:
		return INT_MIN;
	case KEY_END:
		return INT_MAX;
	default:
		return 0;
	}
}

static void obey(TopScreen *screen, int key)
{
	TopModel *model = screen->model;

	switch (key) {
	case 'j':
	case 'k':
		top_model_move(model, key == 'j' ? 1 : -1);
		break;
	case '\n':
	case KEY_RIGHT:
		top_model_enter(model);
		break;
	case KEY_ESCAPE:
	case KEY_LEFT:
		top_model_go_back(model);
		break;
	case '\t':
		top_model_show(model, model->list == TOP_PROCESSES ? TOP_FUNCTIONS : TOP_PROCESSES);
		break;
	case '/':
		screen->is_searching = true;
		break;
	case 'p':
	case ' ':
		top_model_toggle_pause(model);
		break;
	case 'w':
		top_model_next_window(model);
		break;
	case 't':
		model->by_total = !model->by_total;
		top_model_refresh(model);
		break;
	case 'e':
		model->event++;
		top_model_refresh(model);
		break;
	case 's':
		save(screen);
		break;
	default:
		break;
	}
}

bool top_screen_take_keys(TopScreen *screen)
{
	for (int key; (key = getch()) != ERR;) {
		if (key == KEY_RESIZE)
			continue;
		g_string_truncate(screen->message, 0);
		if (movement_of(key))
			top_model_move(screen->model, movement_of(key));
		else if (screen->is_searching)
			edit_search(screen, key);
		else if (key == 'q')
			return false;
		else
			obey(screen, key);
	}
	return true;
}

/* Draws at the cursor, in at most `width` cells, and never wraps. */
static void put_within(attr_t attributes, const char *text, int width)
{
	int room = MIN(width, COLS - 1 - getcurx(stdscr));

	attrset(attributes);
	for (; *text; text = g_utf8_next_char(text)) {
		wchar_t character = (wchar_t)g_utf8_get_char(text);

		/* The locale may not be able to show it. */
		if (wcwidth(character) < 0)
			character = L'?';
		room -= wcwidth(character);
		if (room < 0)
			break;
		addnwstr(&character, 1);
	}
}

G_GNUC_PRINTF(2, 3) static void put(attr_t attributes, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	put_within(attributes, text, COLS);
}

static void pad_to(attr_t attributes, int column)
{
	put(attributes, "%*s", MAX(column - getcurx(stdscr), 0), "");
}

/* False if the terminal is too short to have the line. */
static bool go_to_line(int line)
{
	return line < LINES && move(line, 0) != ERR;
}

static void draw_caption(const TopModel *model)
{
	put(A_BOLD, "hybtrace top  ");
	if (model->is_paused) {
		put(A_REVERSE | A_BOLD, " PAUSED ");
		put(A_NORMAL, "  ");
	}
	if (!model->view) {
		put(A_NORMAL, "waiting for the first samples");
		return;
	}

	g_autofree char *caption = caption_of_series(model->view, model->series);
	g_autofree char *losses = caption_of_losses(model->view, model->series.event);

	put(A_NORMAL, "%s", caption);
	if (losses && go_to_line(1))
		put(COLOR_PAIR(COLOUR_HOT) | A_BOLD, "%s", losses);
}

static void draw_title(const TopModel *model)
{
	if (model->list == TOP_FUNCTIONS)
		put(A_BOLD, "Functions, by %s", model->by_total ? "total" : "self");
	else
		put(A_BOLD, model->list == TOP_PROCESSES ? "Processes" : "Callers of ");
	for (guint i = model->callees->len; i-- > 0;) {
		const char *name = g_array_index(model->callees, struct top_row, i).name;

		if (i + 1 == model->callees->len)
			put(A_BOLD, "%s", name);
		else
			put(A_DIM, " > %s", name);
	}
	if (model->pid >= 0)
		put(A_BOLD, ", in process %" PRId64, model->pid);
	if (model->search->len > 0)
		put(A_BOLD, ", matching \"%s\"", model->search->str);
}

static bool shows_modules(const TopModel *model)
{
	return model->list != TOP_PROCESSES && COLS >= MIN_WIDTH_FOR_MODULE;
}

static void draw_headings(const TopModel *model)
{
	if (model->list == TOP_FUNCTIONS)
		put(A_UNDERLINE, "%7s %7s %*s ", "Self", "Total", BAR_WIDTH, "");
	else
		put(A_UNDERLINE, "%7s %*s ", "Share", BAR_WIDTH, "");
	if (shows_modules(model))
		put(A_UNDERLINE, "%-*s", MODULE_WIDTH + 1, "File");
	put(A_UNDERLINE, model->list == TOP_PROCESSES ? "Process" : "Function");
	pad_to(A_UNDERLINE, COLS);
}

static void draw_row(const TopModel *model, const struct top_row *row, bool is_current)
{
	bool ranks_total =
		model->list == TOP_CALLERS || (model->list == TOP_FUNCTIONS && model->by_total);
	double share = ranks_total ? row->total : row->self;
	int heat = share >= 10 ? COLOUR_HOT : share >= 1 ? COLOUR_WARM : 0;
	int kind = row->kind == FRAME_KERNEL ? COLOUR_KERNEL
	           : row->kind == FRAME_JIT  ? COLOUR_JIT
	                                     : 0;
	attr_t plain = is_current ? A_REVERSE : A_NORMAL;
	attr_t of_share = is_current ? plain : COLOR_PAIR(heat);

	if (model->list == TOP_FUNCTIONS)
		put(of_share, "%6.1f%% %6.1f%% ", row->self, row->total);
	else
		put(of_share, "%6.1f%% ", share);
	put(of_share, "%-*.*s ", BAR_WIDTH, (int)(CLAMP(share, 0, 100) * BAR_WIDTH / 100 + 0.5),
	    "||||||||||");
	if (shows_modules(model)) {
		int next_column = getcurx(stdscr) + MODULE_WIDTH + 1;

		put_within(is_current ? plain : A_DIM, row->module, MODULE_WIDTH);
		pad_to(plain, next_column);
	}
	put(is_current ? plain : COLOR_PAIR(kind), "%s%s", row->name, frame_kind_suffix(row->kind));
	pad_to(plain, COLS);
}

static void draw_rows(TopScreen *screen)
{
	const TopModel *model = screen->model;
	guint count = visible_rows();

	screen->first_shown =
		CLAMP(screen->first_shown, MAX(model->cursor + 1, count) - count, model->cursor);
	for (guint i = 0; i < count && screen->first_shown + i < model->rows->len; i++) {
		guint row = screen->first_shown + i;

		if (go_to_line(FIRST_ROW + (int)i))
			draw_row(model, &g_array_index(model->rows, struct top_row, row),
			         row == model->cursor);
	}
	if (model->view && model->rows->len == 0 && go_to_line(FIRST_ROW))
		put(A_DIM, model->search->len           ? "  Nothing matches."
		           : model->list == TOP_CALLERS ? "  No callers."
		                                        : "  No samples.");
}

static void put_key(const char *key, const char *meaning)
{
	put(A_BOLD, "%s", key);
	put(A_NORMAL, " %s  ", meaning);
}

static void draw_keys(const TopScreen *screen)
{
	const TopModel *model = screen->model;
	size_t event_count = 0;

	if (model->view)
		view_series(model->view, &event_count);
	put_key("q", "quit");
	put_key("Enter", model->list == TOP_PROCESSES ? "functions" : "callers");
	if (model->list == TOP_CALLERS || model->pid >= 0 || model->search->len > 0)
		put_key("Esc", "back");
	else
		put_key("Tab", model->list == TOP_PROCESSES ? "all" : "processes");
	put_key("/", "search");
	put_key("p", model->is_paused ? "resume" : "pause");
	put_key("s", "save");
	if (event_count > 1)
		put_key("e", "event");
	if (model->list == TOP_FUNCTIONS)
		put_key("t", "sort");
	put_key("w", "span");
}

void top_screen_draw(TopScreen *screen)
{
	erase();
	draw_caption(screen->model);
	if (go_to_line(FIRST_ROW - 2))
		draw_title(screen->model);
	if (go_to_line(FIRST_ROW - 1))
		draw_headings(screen->model);
	draw_rows(screen);
	go_to_line(LINES - 1);
	clrtoeol();
	if (screen->is_searching)
		put(A_BOLD, "Search: %s_", screen->model->search->str);
	else if (screen->message->len > 0)
		put(A_BOLD, "%s", screen->message->str);
	else
		draw_keys(screen);
	refresh();
}
