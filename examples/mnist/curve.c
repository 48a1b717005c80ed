#include "curve.h"

#include "support/files.h"

#include <math.h>

/* The edges of the plot within the picture, in pixels. */
enum { LEFT = 64, RIGHT = 696, TOP = 40, BOTTOM = 352, WIDTH = 720, HEIGHT = 400 };

/* 1, 2 or 5 times a power of ten, of which the range takes ten at most. */
static double tick_for(double range) {
    double power = pow(10, floor(log10(range / 10))), needed = range / 10 / power;
    return power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
}

static double x_of(double share) { return LEFT + share * (RIGHT - LEFT); }
static double y_of(double share) { return BOTTOM - share * (BOTTOM - TOP); }

static void draw_label(FILE *file, double x, double y, const char *anchor, double value) {
    fprintf(file, "<text x='%.1f' y='%.1f' text-anchor='%s'>%g</text>\n", x, y, anchor, value);
}

/* Returns the loss at the top. */
static double draw_axes(FILE *file, const struct history *history) {
    double highest = 1e-6, epochs = (double)history->epochs;
    for (size_t i = 0; i < history->count; i++)
        highest = isfinite(history->losses[i]) ? fmax(highest, history->losses[i]) : highest;
    double tick = tick_for(highest), ticks = ceil(highest / tick);
    for (int i = 0; i <= ticks; i++) {
        fprintf(file, "<path d='M%d %.1fH%d' stroke='#ddd'/>\n", LEFT, y_of(i / ticks), RIGHT);
        draw_label(file, LEFT - 8, y_of(i / ticks) + 4, "end", i * tick);
    }
    double stride = fmax(tick_for(epochs), 1);
    for (int i = 0; i * stride <= epochs; i++)
        draw_label(file, x_of(i * stride / epochs), BOTTOM + 18, "middle", i * stride);
    fprintf(file, "<text x='%.1f' y='%d' text-anchor='middle'>epoch</text>\n", x_of(0.5),
            HEIGHT - 10);
    return ticks * tick;
}

/* Each point is the mean of the losses within `reach` of it. */
static void draw_line(FILE *file, const struct history *history, double top, size_t reach,
                      const char *style) {
    fprintf(file, "<polyline fill='none' stroke-linejoin='round' %s points='", style);
    for (size_t i = 0; i < history->count; i++) {
        size_t own_reach = reach < i ? reach : i;
        double total = 0, terms = 0;
        for (size_t j = i - own_reach; j <= i + own_reach && j < history->count; j++, terms++)
            total += history->losses[j];
        if (isfinite(total))
            fprintf(file, "%.1f,%.1f ", x_of((double)i / (double)history->count),
                    y_of(total / terms / top));
    }
    fputs("'/>\n", file);
}

void curve_write(const struct history *history, const char *path) {
    FILE *file = create_file(path);
    fprintf(file,
            "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%d' font-size='12' "
            "font-family='sans-serif'>\n<rect width='100%%' height='100%%' fill='white'/>\n"
            "<text x='%d' y='24' font-size='15'>Training loss, and its running mean</text>\n",
            WIDTH, HEIGHT, LEFT);
    double top = draw_axes(file, history);
    draw_line(file, history, top, 0, "stroke='#a9c7e8'");
    draw_line(file, history, top, history->count / 80, "stroke='#1b5fa8' stroke-width='2'");
    fputs("</svg>\n", file);
    finish_file(file, path);
}
